"""Serializes tables as Arrow IPC streams, for transfer between a command and a server."""

import io
from collections.abc import Iterator

import pyarrow as pa

from outcomegate.core.errors import UserError

ARROW_MEDIA_TYPE = "application/vnd.apache.arrow.stream"


def serialize_table(table: pa.Table) -> bytes:
    """Return `table` as an Arrow IPC stream."""
    return b"".join(serialize_in_chunks(table))


def serialize_in_chunks(table: pa.Table) -> Iterator[bytes]:
    """Yield the Arrow IPC stream of `table`, one record batch at a time."""
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        for batch in table.to_batches(2**14):
            writer.write_batch(batch)
            yield sink.getvalue()
            sink.seek(0)
            sink.truncate()
    yield sink.getvalue()


def deserialize_table(content: bytes) -> pa.Table:
    """Return the table in the Arrow IPC stream `content`. Raise UserError if it is invalid."""
    try:
        table = pa.ipc.open_stream(content).read_all()
        table.validate(full=True)
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"not a valid Arrow stream: {error}") from None
    return table
