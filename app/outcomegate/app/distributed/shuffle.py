"""The data that passes between tasks: named tables, serialized and compressed."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pyarrow as pa

Tables = Mapping[str, pa.Table]
ShuffleBlock = dict[str, bytes]

PARTITION = "to_partition"
"""The column that gives a row's target partition."""
# A task has one CPU.
_WRITE_OPTIONS = pa.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
_READ_OPTIONS = pa.ipc.IpcReadOptions(use_threads=False)


def serialize_tables(tables: Tables) -> ShuffleBlock:
    """Return `tables` as one block."""
    return {name: _serialize_table(table) for name, table in tables.items()}


def deserialize_tables(*blocks: ShuffleBlock) -> dict[str, pa.Table]:
    """Return the tables in `blocks`. Those of one name are concatenated."""
    names = {name for block in blocks for name in block}
    return {name: _concatenate_streams(block[name] for block in blocks if name in block) for name in names}


def merge_blocks(*blocks: ShuffleBlock) -> ShuffleBlock:
    """Return one block with the rows of all `blocks`."""
    return serialize_tables(deserialize_tables(*blocks))


def select_table(name: str, block: ShuffleBlock) -> ShuffleBlock:
    """Return a block with only the table `name`."""
    return {name: block[name]}


def split_by_partition(ranges: list[range], produce: Callable[..., Tables], *arguments: Any) -> list[ShuffleBlock]:
    """Return the tables of `produce(*arguments)` as one block for each of the `ranges` of partitions."""
    blocks: list[ShuffleBlock] = [{} for _ in ranges]
    for name, table in produce(*arguments).items():
        sorted_table = table.sort_by(PARTITION)
        partitions = sorted_table[PARTITION].to_numpy()
        for block, partition_range in zip(blocks, ranges, strict=True):
            start, end = partitions.searchsorted([partition_range.start, partition_range.stop])
            block[name] = _serialize_table(sorted_table.slice(start, end - start))
    return blocks


def _serialize_table(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema, options=_WRITE_OPTIONS) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _concatenate_streams(streams: Iterable[bytes]) -> pa.Table:
    """Columns are matched by name."""
    tables = (pa.ipc.open_stream(stream, options=_READ_OPTIONS).read_all() for stream in streams)
    return pa.concat_tables(tables, promote_options="default")
