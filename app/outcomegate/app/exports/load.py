"""Loads the files of exports into a store."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from outcomegate.app.backends import Backend
from outcomegate.app.exports.operations import LOAD_ROWS, ExportedRows
from outcomegate.collector.parquet.columns import TABLES
from outcomegate.collector.parquet.layout import MARKER_FILENAME, TableName
from outcomegate.collector.parquet.location import Location
from outcomegate.collector.parquet.reading import (
    ExportFile,
    ExportListing,
    find_exports,
    group_files,
    read_export_files,
    sort_export_files,
)
from outcomegate.core.errors import NotFoundError
from outcomegate.core.formatting import pluralize
from outcomegate.core.time import parse_retention_period, parse_time

_MAX_REQUEST_ROW_BYTES = 40 * 2**20  # Fits in one request to a server after base64 encoding.


def list_export_files(sources: Iterable[str], print_status: Callable[[str], None]) -> list[ExportFile]:
    """Return the files of the exports in `sources`, oldest first. The suffix `@DAY` excludes files of earlier days."""
    files = []
    for source in sources:
        uri, first_day = _split_first_day(source)
        listing = discover_exports(Location.parse(uri), print_status)
        if not listing.roots:
            raise NotFoundError(f"there is no export in {uri}: no {MARKER_FILENAME}, which `outcomegate export` writes")
        files += [file for file in listing.files if file.entry.day >= first_day]
    return sort_export_files(files)


def _split_first_day(source: str) -> tuple[str, date]:
    match = re.fullmatch(r"(.+)@(\d{4}-\d\d-\d\d|\d+[A-Za-z]+)", source)
    start_time = parse_time(match[2], parse_age=parse_retention_period) if match and not Path(source).exists() else None
    return (match[1], start_time.date()) if match and start_time else (source, date.min)


def discover_exports(location: Location, print_status: Callable[[str], None]) -> ExportListing:
    """Return the exports at `location`, and report the files of unfinished batches through `print_status`."""
    listing = find_exports(location)
    if listing.unfinished:
        example = location.describe(listing.unfinished[0])
        print_status(
            f"Skipped {pluralize(len(listing.unfinished), 'file')} that no finished batch lists, such as {example}."
        )
    return listing


def load_files(backend: Backend, files: list[ExportFile]) -> Counter[TableName]:
    """Load `files` into `backend`, and return the count of new rows per table."""
    added_counts: Counter[TableName] = Counter()
    for table in TABLES:
        for rows in _read_in_batches(table, [file for file in files if file.entry.table == table]):
            for chunk in _split_rows(rows):
                added_counts[table] += backend.run_operation(LOAD_ROWS, ExportedRows(table=table, rows=chunk)).rows
    return added_counts


def _read_in_batches(table: TableName, files: list[ExportFile]) -> Iterator[pa.Table]:
    """Yield the rows of `files`. Evidence is sorted by `received_at`, since a dismissal covers only earlier records."""
    if table == "evidence":
        for _, day_files in groupby(sorted(files, key=lambda file: file.entry.day), lambda file: file.entry.day):
            yield read_export_files(list(day_files)).sort_by("received_at")
    else:
        yield from map(read_export_files, group_files(files, lambda _, size: size >= _MAX_REQUEST_ROW_BYTES / 2))


def _split_rows(rows: pa.Table) -> list[pa.Table]:
    if len(rows) < 2 or rows.nbytes <= _MAX_REQUEST_ROW_BYTES:
        return [rows]
    return _split_rows(rows.slice(0, len(rows) // 2)) + _split_rows(rows.slice(len(rows) // 2))
