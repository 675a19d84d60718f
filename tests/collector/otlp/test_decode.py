"""Compares the columnar decoder with a loop over the generated protobuf classes."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcomegate.collector.otlp.decode import decode_logs, decode_spans
from outcomegate.collector.otlp.signals import MAX_SMALL_FIELDS, TRACES
from outcomegate.core.errors import TooLargeError
from tests.benchmarks.load import generate_requests
from tests.support.any_otlp import any_values, convert_attributes, convert_value, log_requests, trace_requests


def to_typed_json(value):
    """Return `value` as JSON text, so that 1, 1.0 and true compare unequal."""
    return json.dumps(value, sort_keys=True)


def is_valid_id(raw, length):
    return len(raw) == length and any(raw)


@settings(max_examples=60)
@given(st.lists(trace_requests(any_values), min_size=1, max_size=2))
def test_decode_spans_is_lossless_and_rejects_only_spans_with_invalid_id(export_requests):
    expected, rejected_counts = [], [0] * len(export_requests)
    for index, request in enumerate(export_requests):
        for resource_group in request.resource_spans:
            for scope_group in resource_group.scope_spans:
                for span in scope_group.spans:
                    if not (
                        is_valid_id(span.trace_id, 16)
                        and is_valid_id(span.span_id, 8)
                        and len(span.parent_span_id) in (0, 8)
                    ):
                        rejected_counts[index] += 1
                        continue
                    expected.append(
                        [
                            [span.trace_id.hex(), int.from_bytes(span.span_id), int.from_bytes(span.parent_span_id)],
                            [span.name, span.kind, span.flags, span.start_time_unix_nano, span.status.code],
                            [span.status.message, scope_group.scope.name],
                            [
                                convert_attributes(span.attributes),
                                convert_attributes(resource_group.resource.attributes),
                            ],
                            [
                                [event.name, event.time_unix_nano, convert_attributes(event.attributes)]
                                for event in span.events
                            ],
                            [[link.trace_id.hex(), link.span_id.hex()] for link in span.links],
                        ]
                    )
    decoded = decode_spans([request.SerializeToString() for request in export_requests])
    origins = {origin.origin_id: origin for origin in decoded.resource_scopes}
    actual = [
        [
            [row["trace_id"], row["span_id"], row["parent_span_id"] or 0],
            [row["name"], row["kind"], row["flags"], row["start_ns"], row["status_code"]],
            [row["status_message"] or "", origins[row["origin_id"]].scope_name or ""],
            [json.loads(row["attributes"]), json.loads(origins[row["origin_id"]].resource)],
            [[item["name"], item["time_unix_nano"], item["attributes"]] for item in json.loads(row["events"] or "[]")],
            [[item["trace_id"], item["span_id"]] for item in json.loads(row["links"] or "[]")],
        ]
        for row in decoded.rows.to_pylist()
    ]
    assert (to_typed_json(actual), decoded.rejected_counts) == (to_typed_json(expected), rejected_counts)


@settings(max_examples=40)
@given(log_requests(any_values))
def test_decode_logs_is_lossless(request):
    expected = [
        [
            item.trace_id.hex() if is_valid_id(item.trace_id, 16) else None,
            convert_value(item.body),
            convert_attributes(item.attributes),
        ]
        for resource_group in request.resource_logs
        for scope_group in resource_group.scope_logs
        for item in scope_group.log_records
    ]
    rows = decode_logs([request.SerializeToString()]).rows.to_pylist()
    actual = [[row["trace_id"], json.loads(row["body"] or "null"), json.loads(row["attributes"])] for row in rows]
    assert to_typed_json(actual) == to_typed_json(expected)


def test_parse_rejects_request_over_small_field_limit():
    with pytest.raises(TooLargeError, match="fields of at most 8 bytes"):
        TRACES.parse(b"\x12\x00" * (MAX_SMALL_FIELDS + 1))


def test_parse_accepts_maximum_size_request_of_realistic_spans():
    (batch,) = generate_requests(1, 500)
    repeat_count = 64 * 2**20 // len(batch)
    assert len(TRACES.parse(batch * repeat_count).resource_spans) == repeat_count
