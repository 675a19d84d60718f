"""The store operations of `export` and `import`. The calling process reads and writes the files."""

from base64 import b64decode, b64encode
from typing import TYPE_CHECKING, Annotated, Any

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from outcomegate.app.backends.arrow_stream import deserialize_table, serialize_table
from outcomegate.app.backends.operations import Operation
from outcomegate.collector.parquet.batches import create_batches, iterate_batch_files
from outcomegate.collector.parquet.layout import BatchName, ManifestEntry, TableName
from outcomegate.collector.parquet.watermarks import set_export_watermark
from outcomegate.core.config.analysis import AnalysisPolicy

if TYPE_CHECKING:
    from outcomegate.app.runtime.workspace import Workspace


class Empty(BaseModel):
    """A request or result with no fields."""

    pass


class BatchList(BaseModel):
    """The last `seq` of each batch by name, in order."""

    last_seqs: dict[BatchName, int]


class BatchRequest(BaseModel):
    """Identifies one batch."""

    name: BatchName


class BatchFiles(BaseModel):
    """The manifest entry and Parquet content of each file of a batch."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    files: list[tuple[ManifestEntry, bytes]]


class ExportWatermark(BaseModel):
    """The last `seq` that has been exported to `destination`."""

    destination: str
    until_seq: int


def _deserialize_table(value: Any) -> pa.Table:
    return value if isinstance(value, pa.Table) else deserialize_table(b64decode(str(value)))


class ExportedRows(BaseModel):
    """An Arrow table of export rows, serialized as a base64 IPC stream."""

    table: TableName
    rows: Annotated[
        Any, PlainValidator(_deserialize_table), PlainSerializer(lambda rows: b64encode(serialize_table(rows)).decode())
    ]


class LoadResult(BaseModel):
    """The count of rows that were new."""

    rows: int


def _create_batches(workspace: Workspace, _: AnalysisPolicy, __: Empty) -> BatchList:
    return BatchList(last_seqs=create_batches(workspace.store))


def _get_batch_files(workspace: Workspace, _: AnalysisPolicy, batch: BatchRequest) -> BatchFiles:
    return BatchFiles(files=list(iterate_batch_files(workspace.store, batch.name)))


def _set_export_watermark(workspace: Workspace, _: AnalysisPolicy, watermark: ExportWatermark) -> Empty:
    with workspace.store.open_transaction() as connection:
        set_export_watermark(connection, watermark.destination, watermark.until_seq)
    return Empty()


def _load_rows(workspace: Workspace, _: AnalysisPolicy, exported: ExportedRows) -> LoadResult:
    from outcomegate.collector.parquet.loading import load_rows  # `export` does not import the decoders.

    return LoadResult(rows=load_rows(workspace.store, workspace.writer, exported.table, exported.rows))


CREATE_BATCHES = Operation("create_batches", Empty, BatchList, _create_batches, writes=True)
GET_BATCH_FILES = Operation("get_batch_files", BatchRequest, BatchFiles, _get_batch_files)
SET_EXPORT_WATERMARK = Operation("set_export_watermark", ExportWatermark, Empty, _set_export_watermark, writes=True)
LOAD_ROWS = Operation("load_rows", ExportedRows, LoadResult, _load_rows, writes=True)
