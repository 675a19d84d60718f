"""Finds the exports at a location, and reads their files."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from functools import partial
from posixpath import basename

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from outcomegate.collector.parquet.layout import (
    EXPORT_FORMAT,
    MANIFEST_DIRECTORY,
    MARKER_FILENAME,
    ExportMarker,
    Manifest,
    ManifestEntry,
)
from outcomegate.collector.parquet.location import Location
from outcomegate.core.errors import UserError


@dataclass(frozen=True)
class ExportFile:
    """A Parquet file of an export, with its manifest entry."""

    location: Location
    path: str
    entry: ManifestEntry

    def read(self) -> pa.Table:
        """Return the file's rows, after verifying its checksums and row count."""
        content = pa.BufferReader(self.location.read(self.path))
        try:
            rows = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"{self.location.describe(self.path)} is damaged: {error}") from None
        if len(rows) != self.entry.rows:
            raise UserError(
                f"{self.location.describe(self.path)} has {len(rows)} rows, but {self.entry.rows} were exported"
            )
        return rows


@dataclass(frozen=True)
class ExportListing:
    """The exports at or below a location. `roots` are their directories, as path prefixes."""

    roots: list[str]
    files: list[ExportFile]
    unfinished: list[str]
    """Parquet files of batches that have no manifest yet."""


def find_exports(location: Location) -> ExportListing:
    """Return the exports at or below `location`, with their files."""
    paths = set(location.list_files())
    roots = sorted(path.removesuffix(MARKER_FILENAME) for path in paths if basename(path) == MARKER_FILENAME)
    files = [file for root in roots for file in _list_manifest_files(location, root, paths)]
    unreferenced_paths = paths - {file.path for file in files}
    return ExportListing(
        roots,
        files,
        sorted(path for path in unreferenced_paths if path.endswith(".parquet") and path.startswith(tuple(roots))),
    )


def sort_export_files(files: Iterable[ExportFile]) -> list[ExportFile]:
    """Return the distinct `files`, oldest batch first, so that deduplication keeps a row's first occurrence."""
    files_by_uri = {file.location.describe(file.path): file for file in files}
    return [files_by_uri[uri] for uri in sorted(files_by_uri, key=lambda uri: (basename(uri), uri))]


def group_files(files: Iterable[ExportFile], is_full: Callable[[int, int], bool]) -> Iterator[list[ExportFile]]:
    """Yield consecutive groups of `files`. A group ends once `is_full(row_count, byte_count)` is true."""
    group: list[ExportFile] = []
    row_count = byte_count = 0
    for file in files:
        group.append(file)
        row_count, byte_count = row_count + file.entry.rows, byte_count + file.entry.bytes
        if is_full(row_count, byte_count):
            yield group
            group, row_count, byte_count = [], 0, 0
    if group:
        yield group


def read_export_files(files: list[ExportFile]) -> pa.Table:
    """Return the concatenated rows of `files`, read in parallel."""
    with ThreadPoolExecutor(8) as executor:
        return pa.concat_tables(executor.map(ExportFile.read, files), promote_options="permissive")


def renumber_rows(rows: pa.Table, first_seq: int) -> pa.Table:
    """Return `rows` with consecutive `seq` values from `first_seq`. A `seq` is valid only within one store."""
    return rows.drop_columns("seq").append_column("seq", pa.array(np.arange(len(rows)) + first_seq))


def check_format(location: Location, root: str = "") -> None:
    """Raise `UserError` unless the export at `root` has `EXPORT_FORMAT`."""
    export_format = _read_metadata(ExportMarker, location, root + MARKER_FILENAME).format
    if export_format != EXPORT_FORMAT:
        raise UserError(
            f"{location.describe(root)} has export format {export_format};"
            f" this release supports format {EXPORT_FORMAT}. Upgrade Outcomegate."
        )


def _list_manifest_files(location: Location, root: str, paths: set[str]) -> list[ExportFile]:
    """Return the files in the manifests of `root`.

    Only the oldest days may be missing: any other missing file could change a verdict undetected.
    """
    check_format(location, root)
    manifest_paths = sorted(
        path for path in paths if path.startswith(f"{root}{MANIFEST_DIRECTORY}/") and _is_manifest(path)
    )
    with ThreadPoolExecutor(16) as executor:
        manifests = executor.map(partial(_read_metadata, Manifest, location), manifest_paths)
        referenced_files = [
            ExportFile(location, root + entry.get_path(basename(path).removesuffix(".json")), entry)
            for path, manifest in zip(manifest_paths, manifests, strict=True)
            for entry in manifest.files
        ]
    first_day = min((file.entry.day for file in referenced_files if file.path in paths), default=date.min)
    files = [file for file in referenced_files if file.entry.day >= first_day]
    for file in files:
        # A file that was written during the listing may be absent from `paths`.
        if file.path not in paths and not location.has_file(file.path):
            raise UserError(
                f"{location.describe(file.path)} is missing. Only the oldest days may be removed from an export:"
                f" copy the file back, or remove its batch from {MANIFEST_DIRECTORY}/ and export again"
            )
    return files


def _is_manifest(path: str) -> bool:
    return path.endswith(".json") and not basename(path).startswith(".")


def _read_metadata[Model: BaseModel](model: type[Model], location: Location, path: str) -> Model:
    try:
        return model.model_validate_json(location.read(path))
    except ValidationError as error:
        raise UserError(f"{location.describe(path)} is damaged: {error.errors()[0]['msg']}") from None
