"""Exports the batches of a store that a destination does not have yet."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from outcomegate.app.backends import Backend
from outcomegate.app.exports.operations import (
    CREATE_BATCHES,
    GET_BATCH_FILES,
    SET_EXPORT_WATERMARK,
    BatchRequest,
    Empty,
    ExportWatermark,
)
from outcomegate.collector.parquet.layout import (
    EXPORT_FORMAT,
    MANIFEST_DIRECTORY,
    MARKER_FILENAME,
    ExportMarker,
    Manifest,
    ManifestEntry,
    TableName,
    get_manifest_path,
)
from outcomegate.collector.parquet.location import Location
from outcomegate.collector.parquet.reading import check_format
from outcomegate.core.formatting import pluralize

_MAX_CONCURRENT_BATCHES = 2
_NOUNS: dict[TableName, str] = {
    "spans": "span",
    "logs": "log record",
    "metric_points": "metric point",
    "evidence": "evidence record",
}


def write_export(backend: Backend, destination: Location) -> Counter[TableName]:
    """Write the batches that are missing from `destination`, and return their row count per table."""
    row_counts: Counter[TableName] = Counter()
    if destination.has_file(MARKER_FILENAME):
        check_format(destination)
    else:
        destination.write(MARKER_FILENAME, ExportMarker(format=EXPORT_FORMAT).model_dump_json().encode())
    existing_manifests = set(destination.list_files(MANIFEST_DIRECTORY))
    last_seqs = backend.run_operation(CREATE_BATCHES, Empty()).last_seqs
    missing_batches = [name for name in last_seqs if get_manifest_path(name) not in existing_manifests]
    executor = ThreadPoolExecutor(_MAX_CONCURRENT_BATCHES, "export")
    try:
        # Manifests are written in order, so that a reader never sees a gap.
        for name, entries in zip(
            missing_batches, executor.map(partial(_write_files, backend, destination), missing_batches), strict=True
        ):
            destination.write(get_manifest_path(name), Manifest(files=entries).model_dump_json().encode())
            backend.run_operation(
                SET_EXPORT_WATERMARK, ExportWatermark(destination=destination.uri, until_seq=last_seqs[name])
            )
            for entry in entries:
                row_counts[entry.table] += entry.rows
    finally:
        executor.shutdown(cancel_futures=True)
    backend.run_operation(
        SET_EXPORT_WATERMARK, ExportWatermark(destination=destination.uri, until_seq=max(last_seqs.values(), default=0))
    )
    return row_counts


def format_row_counts(row_counts: Counter[TableName]) -> str:
    """Return `row_counts` as text, such as "2 spans, 1 evidence record"."""
    return (
        ", ".join(pluralize(row_counts[table], noun) for table, noun in _NOUNS.items() if row_counts[table])
        or "nothing new"
    )


def _write_files(backend: Backend, destination: Location, batch: str) -> list[ManifestEntry]:
    files = backend.run_operation(GET_BATCH_FILES, BatchRequest(name=batch)).files
    for entry, content in files:
        destination.write(entry.get_path(batch), content)
    return [entry for entry, _ in files]
