"""`[export]`: the scheduled Parquet export."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from outcomegate.core.config.cron import Cron
from outcomegate.core.config.section import Section
from outcomegate.core.locations import resolve_location, validate_location


class Export(Cron):
    """`[export]`: the destination and schedule of a server's export."""

    to: Annotated[str, AfterValidator(validate_location)]
    """The destination: a directory, relative to the policy file, or `s3://BUCKET/PREFIX`. Retention and `prune` delete
    no row that has not been exported to it.
    """
    cron: str = "*/5 * * * *"
    """When the server exports, as a cron expression. It also exports once when it stops."""


class ExportSettings(Section):
    """The top-level policy key for exports."""

    export: Export | None = None
    """A scheduled export of the raw data as Parquet. Without it, a server exports nothing."""

    def resolve_export_destination(self, base_directory: Path) -> str | None:
        """Return `export.to` resolved against `base_directory`, or None if no export is configured."""
        return resolve_location(self.export.to, base_directory) if self.export else None
