"""Fast path from canonical OTLP/JSON to protobuf, by Arrow columns, with no Python code per span."""

import binascii
from functools import cache
from typing import Any

import pyarrow as pa
import pyarrow.json
from google.protobuf.descriptor import FieldDescriptor

from outcomegate.collector.otlp.signals import Signal
from outcomegate.collector.otlp.string_arrays import get_offsets
from outcomegate.collector.otlp.wire import READ_AS_BYTES, from_arrow

ID_FIELDS = {"trace_id", "span_id", "parent_span_id"}
MIN_COLUMNAR_BYTES = 40_000
"""For a smaller body, the fixed cost of this path exceeds its gain."""

_MAX_VALUE_DEPTH = 2
_INT64_JSON_TYPE = pa.decimal128(20)  # Arrow parses a decimal from either a JSON number or a JSON string.
_ARROW_TYPES = {
    FieldDescriptor.CPPTYPE_STRING: pa.string(),
    FieldDescriptor.CPPTYPE_BOOL: pa.bool_(),
    FieldDescriptor.CPPTYPE_DOUBLE: pa.float64(),
    FieldDescriptor.CPPTYPE_ENUM: pa.int32(),
    FieldDescriptor.CPPTYPE_INT32: pa.int32(),
    FieldDescriptor.CPPTYPE_UINT32: pa.uint32(),
    FieldDescriptor.CPPTYPE_INT64: pa.int64(),
    FieldDescriptor.CPPTYPE_UINT64: pa.uint64(),
}


def convert_canonical_json(signal: Signal, body: bytes) -> bytes | None:
    """Return `body` as protobuf, or None if it is invalid or has non-canonical keys, bytes values or deep nesting."""
    descriptor = signal.request_class.DESCRIPTOR
    read_options = pyarrow.json.ReadOptions(use_threads=False, block_size=len(body) + 1)
    try:
        (document,) = (
            pyarrow.json.read_json(pa.BufferReader(body), read_options, _build_parse_options(descriptor))
            .to_struct_array()
            .chunks
        )
        document.validate(full=True)
        (request,) = from_arrow(descriptor, _convert_messages(descriptor, document)).to_pylist()
    except ValueError:
        return None
    return bytes(request)


@cache
def _build_parse_options(descriptor: Any) -> pyarrow.json.ParseOptions:
    schema = pa.schema(_build_json_type(descriptor, _MAX_VALUE_DEPTH))
    return pyarrow.json.ParseOptions(schema, newlines_in_values=True, unexpected_field_behavior="error")


def _build_json_type(descriptor: Any, remaining_depth: int) -> pa.StructType:
    remaining_depth -= descriptor.name == "AnyValue"
    types = {}
    for field in descriptor.fields:
        if field.message_type and remaining_depth:
            item_type = _build_json_type(field.message_type, remaining_depth)
        elif field.message_type or (field.type == field.TYPE_BYTES and field.name not in ID_FIELDS):
            continue
        else:
            item_type = (
                _INT64_JSON_TYPE
                if _ARROW_TYPES[field.cpp_type] in (pa.int64(), pa.uint64())
                else _ARROW_TYPES[field.cpp_type]
            )
        types[field.json_name] = pa.list_(item_type) if field.is_repeated else item_type
    return pa.struct(types)


def _convert_messages(descriptor: Any, objects: pa.StructArray) -> pa.StructArray:
    columns = {}
    for index, name in enumerate(objects.type.names):
        field, column = descriptor.fields_by_camelcase_name[name], objects.field(index)
        if index == 0 or column.null_count < len(column):
            columns[field.name] = (
                _convert_repeated_field(field, column) if field.is_repeated else _convert_values(field, column)
            )
    return pa.StructArray.from_arrays(columns.values(), list(columns), mask=objects.is_null())


def _convert_repeated_field(field: Any, lists: pa.ListArray) -> pa.ListArray:
    if lists.values.null_count:
        raise ValueError("an array contains null")
    return pa.ListArray.from_arrays(lists.offsets, _convert_values(field, lists.values))


def _convert_values(field: Any, column: pa.Array) -> pa.Array:
    if message_type := field.message_type:
        messages = _convert_messages(message_type, column)
        return from_arrow(message_type, messages) if message_type.name in READ_AS_BYTES else messages
    return _decode_hex(column) if field.name in ID_FIELDS else column.cast(_ARROW_TYPES[field.cpp_type])


def _decode_hex(texts: pa.Array) -> pa.Array:
    offsets = get_offsets(texts)
    if (offsets % 2).any():
        raise ValueError("a hex id has an odd length")
    decoded = binascii.unhexlify(texts.buffers()[2][: offsets[-1]])
    return pa.Array.from_buffers(pa.binary(), len(texts), [None, pa.py_buffer(offsets // 2), pa.py_buffer(decoded)])
