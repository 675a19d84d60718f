"""Converts between protobuf and Arrow, through a wire-compatible copy of the official descriptors.

The copy declares some messages as bytes. That ends the recursion of `AnyValue`, which Arrow cannot represent, and lets
attributes, resources and scopes be decoded once per distinct value.
"""

from functools import cache
from typing import Any

import ptars
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.descriptor import Descriptor

from outcomegate.collector.otlp.descriptors import copy_descriptor

Columns = dict[str, pa.Array]

READ_AS_BYTES = {"KeyValue", "ArrayValue", "KeyValueList", "Resource", "InstrumentationScope"}


def to_arrow(descriptor: Any, payloads: pa.Array) -> pa.RecordBatch:
    """Return one row for each serialized message in `payloads`."""
    return _build_handler(descriptor).array_to_record_batch(payloads)


def get_struct_columns(messages: pa.StructArray) -> Columns:
    """Return the child arrays of `messages` by field name."""
    return dict(zip(messages.type.names, messages.flatten(), strict=True))


def from_arrow(descriptor: Any, messages: pa.StructArray) -> pa.Array:
    """Return each row of `messages` as a serialized message."""
    rows = pa.RecordBatch.from_arrays(messages.flatten(), names=messages.type.names)
    return pc.if_else(
        messages.is_valid(), _build_handler(descriptor).record_batch_to_array(rows), pa.scalar(None, pa.binary())
    )


@cache
def _build_handler(official: Descriptor) -> Any:
    descriptor = copy_descriptor(official, lambda field: field.type_name.rpartition(".")[2] in READ_AS_BYTES)
    return ptars.HandlerPool([descriptor.file]).get_for_message(descriptor)
