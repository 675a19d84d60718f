"""The `export` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from outcomegate.app.cli.connection import connect_backend
from outcomegate.app.cli.options import ConfigOption, DbOption, UrlOption
from outcomegate.app.cli.output import print_status
from outcomegate.app.runtime.output_files import check_output_path
from outcomegate.core.errors import UserError
from outcomegate.core.locations import S3_PREFIX


def export_store(
    destination: Annotated[
        str | None,
        Argument(metavar="DIR", help="Destination directory or s3://BUCKET/PREFIX. Default: export.to in the policy."),
    ] = None,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Export the stored data as Parquet files.

    Writes raw spans, log records, metric points and evidence, partitioned by day. The export is incremental: rows that
    DIR already contains are skipped.
    """
    from outcomegate.app.backends.connect import Target
    from outcomegate.app.exports.write import format_row_counts, write_export
    from outcomegate.collector.parquet.location import Location

    if destination is None:
        policy = Target(db, config, url).policy
        destination = policy.resolve_export_destination(policy.base_directory)
    if destination is None:
        raise UserError("pass a directory or s3://BUCKET/PREFIX, or set export.to in the policy")
    location = Location.parse(destination)
    if not location.uri.startswith(S3_PREFIX):
        check_output_path(Path(location.uri), Target(db).store_path)
    with connect_backend(db, config, url) as backend:
        row_counts = write_export(backend, location)
    print_status(f"Exported {format_row_counts(row_counts)} to {location.describe('')}.")
