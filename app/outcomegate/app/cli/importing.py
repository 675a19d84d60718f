"""Imports OTLP files and Parquet exports into a store."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from outcomegate.app.backends import Backend
from outcomegate.app.exports.load import discover_exports, load_files
from outcomegate.app.exports.write import format_row_counts
from outcomegate.collector.importers.otlp_files import NotOtlpError, OtlpRequest, list_otlp_files, read_requests
from outcomegate.collector.parquet.layout import MARKER_FILENAME, is_metadata_file
from outcomegate.collector.parquet.location import Location
from outcomegate.collector.parquet.reading import ExportFile, sort_export_files
from outcomegate.core.errors import UserError
from outcomegate.core.formatting import pluralize

StatusCallback = Callable[[str], None]


def import_paths(backend: Backend, paths: Iterable[str | Path], on_status: StatusCallback) -> None:
    """Import the files, directories and S3 URIs in `paths`, and pass progress messages to `on_status`.

    An invalid file does not stop the others: all errors are raised together at the end. Importing is idempotent.
    """
    sources = list(map(str, paths))
    errors: list[str] = []
    file_count = _import_otlp_files(backend, map(Path, filter(is_local_path, sources)), errors, on_status)
    export_count = _import_exports(backend, sources, errors, on_status)
    if errors or not (file_count or export_count):
        raise UserError("\n".join(errors) or f"found no OTLP files and no export in {', '.join(sources)}")


def is_local_path(source: str) -> bool:
    """Return whether `source` is a file system path rather than a URI."""
    return "://" not in source


def _import_otlp_files(backend: Backend, paths: Iterable[Path], errors: list[str], on_status: StatusCallback) -> int:
    """Return the number of files that were imported completely. Each failure is appended to `errors`."""
    imported_files: list[Path] = []

    def read_file(file: Path, is_explicit: bool) -> Iterator[OtlpRequest]:
        has_telemetry = False
        try:
            if file.suffix == ".parquet":
                raise UserError(f"an export is imported whole: pass the directory that contains its {MARKER_FILENAME}")
            for request in read_requests(file):
                has_telemetry = True
                yield request
            imported_files.append(file)
        except UserError as error:
            if isinstance(error, NotOtlpError) and not is_explicit and not has_telemetry:
                on_status(f"Skipped {file}: not OTLP.")
            else:
                errors.append(f"{file}: {error}")

    rejected_count = backend.ingest_requests(
        request for path in paths for file in _list_files(path) for request in read_file(file, file == path)
    )
    if imported_files:
        on_status(f"Imported {pluralize(len(imported_files), 'file')}.")
    if rejected_count:
        on_status(f"Rejected {pluralize(rejected_count, 'span')} without a valid trace id or span id.")
    return len(imported_files)


def _list_files(path: Path) -> Iterable[Path]:
    return (file for file in list_otlp_files(path) if not is_metadata_file(file)) if path.is_dir() else [path]


def _import_exports(backend: Backend, sources: list[str], errors: list[str], on_status: StatusCallback) -> int:
    """Return the number of exports in `sources`. They are loaded together, to preserve the order of their evidence."""
    export_count = 0
    files: list[ExportFile] = []
    for source in sources:
        try:
            if not is_local_path(source) or Path(source).is_dir():
                exports = discover_exports(Location.parse(source), on_status)
                export_count += len(exports.roots)
                files += exports.files
        except UserError as error:
            errors.append(str(error))
    if export_count:
        try:
            row_counts = load_files(backend, sort_export_files(files))
            on_status(f"Imported {format_row_counts(row_counts)} from {pluralize(export_count, 'export')}.")
        except UserError as error:
            errors.append(str(error))
    return export_count
