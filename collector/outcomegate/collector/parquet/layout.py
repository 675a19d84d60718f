"""The file names and metadata files of an export."""

from datetime import date
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, Field

EXPORT_FORMAT = 1
MARKER_FILENAME = "_export.json"
MANIFEST_DIRECTORY = "_batches"

TableName = Literal["spans", "logs", "metric_points", "evidence"]
BatchName = Annotated[str, Field(pattern=r"^[\w-]+$")]


class ExportMarker(BaseModel):
    """The content of `MARKER_FILENAME`, which identifies a directory as an export."""

    format: int


class ManifestEntry(BaseModel):
    """One Parquet file of a batch. `bytes` is the size of its rows in memory."""

    table: TableName
    day: date
    rows: int = Field(ge=0)
    bytes: int = Field(ge=0)

    def get_path(self, batch: str) -> str:
        """Return the file's path in `batch`, relative to the export's root."""
        return f"{self.table}/day={self.day}/{batch}.parquet"


class Manifest(BaseModel):
    """The files of a batch, written after them. Readers ignore a batch that has no manifest."""

    files: list[ManifestEntry]


def get_manifest_path(batch: str) -> str:
    """Return the path of the manifest of `batch`, relative to the export's root."""
    return f"{MANIFEST_DIRECTORY}/{batch}.json"


def is_metadata_file(file: Path) -> bool:
    """Return whether `file` is an export's marker or a manifest."""
    return file.name == MARKER_FILENAME or file.parent.name == MANIFEST_DIRECTORY
