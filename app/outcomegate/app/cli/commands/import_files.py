"""The `import` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from outcomegate.app.cli.connection import connect_backend
from outcomegate.app.cli.options import ConfigOption, DbOption, UrlOption
from outcomegate.app.cli.output import print_status
from outcomegate.core.errors import UserError


def import_files(
    paths: Annotated[
        list[str],
        Argument(help="OTLP files, directories that contain OTLP files or exports, or an export's s3:// URI."),
    ],
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Import OTLP files and Parquet exports.

    An OTLP file may be protobuf, JSON, JSON Lines or the output of the Collector's file exporter, uncompressed or
    compressed with gzip or zstd. Importing a file again adds only what is missing. The store is created if necessary.
    """
    from outcomegate.app.cli.importing import import_paths, is_local_path

    for path in filter(is_local_path, paths):
        if not path or not Path(path).exists():
            raise UserError(f"{path!r} does not exist")
    with connect_backend(db, config, url, create=True) as backend:
        import_paths(backend, paths, print_status)
