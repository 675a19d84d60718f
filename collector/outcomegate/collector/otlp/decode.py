"""Decodes a batch of well-formed export requests into one Arrow table, with no Python code per span or log record."""

import binascii
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from outcomegate.collector.otlp.resource_scopes import ResourceScope, decode_resource_scope
from outcomegate.collector.otlp.signals import LOGS, TRACES, Signal
from outcomegate.collector.otlp.string_arrays import (
    concatenate_strings,
    get_offsets,
    get_scalar,
    join_slices,
    quote_strings,
)
from outcomegate.collector.otlp.values import encode_attributes_json, encode_values_json
from outcomegate.collector.otlp.wire import Columns, get_struct_columns, to_arrow


@dataclass(frozen=True)
class DecodedBatch:
    """The decoded content of a batch of requests of one signal."""

    rows: pa.Table
    """The columns of the signal's raw table, and `request`: the index of the row's request in the batch."""
    resource_scopes: set[ResourceScope]
    rejected_counts: list[int]
    """The number of rejected items in each request."""


def decode_spans(payloads: Sequence[bytes]) -> DecodedBatch:
    """Return the spans in the protobuf `payloads`. A span with an invalid id is counted as rejected."""
    span, resource_scopes = _flatten_items(TRACES, payloads, "resource_spans", "scope_spans")
    status = get_struct_columns(span["status"])
    rows = pa.table(
        {
            **_build_shared_columns(span),
            "parent_span_id": _decode_span_ids(span["parent_span_id"]),
            "trace_state": _replace_empty_with_null(span["trace_state"]),
            "name": span["name"],
            "kind": span["kind"],
            "start_ns": span["start_time_unix_nano"],
            "end_ns": span["end_time_unix_nano"],
            "status_code": status["code"].fill_null(pa.scalar(0, status["code"].type)),
            "status_message": _replace_empty_with_null(status["message"]),
            "events": _encode_records_json(span["events"]),
            "links": _encode_records_json(span["links"]),
            "dropped_events_count": span["dropped_events_count"],
            "dropped_links_count": span["dropped_links_count"],
        }
    )
    has_valid_parent_id = pc.is_in(pc.binary_length(span["parent_span_id"]), pa.array([0, 8], pa.int32()))
    is_valid = reduce(pc.and_, (rows["trace_id"].is_valid(), rows["span_id"].is_valid(), has_valid_parent_id))
    rejected_counts = np.bincount(rows["request"].filter(pc.invert(is_valid)).to_numpy(), minlength=len(payloads))
    return DecodedBatch(
        rows.filter(is_valid) if rejected_counts.any() else rows, resource_scopes, rejected_counts.tolist()
    )


def decode_logs(payloads: Sequence[bytes]) -> DecodedBatch:
    """Return the log records in the protobuf `payloads`. An invalid trace id or span id becomes null."""
    record, resource_scopes = _flatten_items(LOGS, payloads, "resource_logs", "scope_logs")
    rows = pa.table(
        {
            **_build_shared_columns(record),
            "time_ns": record["time_unix_nano"],
            "observed_ns": record["observed_time_unix_nano"],
            "severity_number": record["severity_number"],
            "severity_text": _replace_empty_with_null(record["severity_text"]),
            "event_name": _replace_empty_with_null(record["event_name"]),
            "body": encode_values_json(record["body"]),
        }
    )
    return DecodedBatch(rows, resource_scopes, [0] * len(payloads))


def _flatten_items(
    signal: Signal, payloads: Sequence[bytes], resource_field: str, scope_field: str
) -> tuple[Columns, set[ResourceScope]]:
    requests = to_arrow(signal.request_class.DESCRIPTOR, pa.array(payloads, pa.binary()))
    resource, request_indexes = _flatten_lists(requests[resource_field])
    scope, resource_indexes = _flatten_lists(resource[scope_field])
    item, scope_indexes = _flatten_lists(scope[signal.items_field])
    resource_scope_columns = (
        resource["resource"].take(resource_indexes),
        resource["schema_url"].take(resource_indexes),
        scope["scope"],
        scope["schema_url"],
    )
    resource_scopes = list(
        map(decode_resource_scope, *(column.to_pylist() for column in resource_scope_columns), strict=True)
    )
    item["origin_id"] = pa.array([resource_scope.origin_id for resource_scope in resource_scopes], pa.uint64()).take(
        scope_indexes
    )
    item["request"] = request_indexes.take(resource_indexes).take(scope_indexes)
    return item, set(resource_scopes)


def _build_shared_columns(item: Columns) -> Columns:
    return {
        **{name: item[name] for name in ("request", "origin_id", "flags", "dropped_attributes_count")},
        "trace_id": _decode_trace_ids(item["trace_id"]),
        "span_id": _decode_span_ids(item["span_id"]),
        "attributes": encode_attributes_json(item["attributes"]),
    }


def _encode_records_json(lists: pa.ListArray) -> pa.Array:
    """Return a JSON array for each list of events or links, and null for an empty list."""
    records, bounds = lists.flatten(), lists.offsets.to_numpy()
    if not len(records):
        return pa.nulls(len(lists), pa.string())
    fragments = [
        fragment
        for index, (name, column) in enumerate(get_struct_columns(records).items())
        for fragment in (f',{"" if index else "{"}"{name}":', _encode_field_json(column))
    ]
    is_last = np.isin(np.arange(1, len(records) + 1), bounds)
    return join_slices(
        concatenate_strings(*fragments, pc.if_else(is_last, get_scalar("}]"), get_scalar("}"))), bounds, "["
    )


def _encode_field_json(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        return encode_attributes_json(column)
    if pa.types.is_binary(column.type):
        return concatenate_strings('"', _encode_hex(column), '"')
    return quote_strings(column) if pa.types.is_string(column.type) else column.cast(pa.string())


def _decode_trace_ids(ids: pa.Array) -> pa.Array:
    is_valid = pc.and_(pa.array(np.diff(get_offsets(ids)) == 16), pc.not_equal(ids, get_scalar(bytes(16))))
    return pc.if_else(is_valid, _encode_hex(ids), get_scalar(None))


def _decode_span_ids(ids: pa.Array) -> pa.Array:
    fixed_width_ids = pc.if_else(np.diff(get_offsets(ids)) == 8, ids, get_scalar(bytes(8)))
    numbers = np.frombuffer(fixed_width_ids.buffers()[2], ">u8", len(ids)).astype(np.uint64)
    return pa.array(numbers, mask=numbers == 0)


def _encode_hex(values: pa.Array) -> pa.Array:
    digits = binascii.hexlify(values.buffers()[2])
    return pa.StringArray.from_buffers(len(values), pa.py_buffer(get_offsets(values) * 2), pa.py_buffer(digits))


def _replace_empty_with_null(texts: pa.Array) -> pa.Array:
    return pc.if_else(pc.equal(texts, get_scalar("")), get_scalar(None), texts)


def _flatten_lists(lists: pa.ListArray) -> tuple[Columns, pa.Array]:
    return get_struct_columns(lists.flatten()), pc.list_parent_indices(lists)
