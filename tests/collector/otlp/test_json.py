"""Compares both OTLP/JSON converters with the protobuf library's JSON mapping."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcomegate.collector.importers.otlp_files import read_requests
from outcomegate.collector.otlp.decode import decode_logs, decode_spans
from outcomegate.collector.otlp.json_columns import convert_canonical_json
from outcomegate.collector.otlp.json_encoding import convert_json_document, convert_json_request
from outcomegate.collector.otlp.signals import LOGS, TRACES
from outcomegate.core.errors import UserError
from tests.benchmarks.load import generate_requests
from tests.support.any_otlp import any_values, common_values, encode_otlp_json, log_requests, trace_requests

(BATCH,) = generate_requests(1, 100)
BATCH_JSON = encode_otlp_json(TRACES.parse(BATCH))


def signals_and_requests(values):
    return st.tuples(st.just(TRACES), trace_requests(values)) | st.tuples(st.just(LOGS), log_requests(values))


def reserialize(signal, payload):
    return signal.parse(payload).SerializeToString()


@settings(max_examples=60)
@given(signals_and_requests(any_values))
def test_convert_json_request_round_trips_any_request(signal_and_request):
    signal, request = signal_and_request
    assert reserialize(signal, convert_json_request(signal, encode_otlp_json(request))) == request.SerializeToString()


@settings(max_examples=60)
@given(signals_and_requests(common_values))
def test_convert_canonical_json_handles_common_requests(signal_and_request):
    signal, request = signal_and_request
    decode = decode_spans if signal is TRACES else decode_logs
    assert decode([convert_canonical_json(signal, encode_otlp_json(request))]) == decode([request.SerializeToString()])


@pytest.mark.parametrize(
    "value",
    [
        *(f'{{"intValue":{number}}}' for number in ["5", '"-5"', "1.5", "1e3", '""', '"0x1"', 2**63, "true"]),
        *(f'{{"intValue":{number}}}' for number in ["1e999999999", '"1e-999999"', "9" * 60, "2.0", '"+5"', "null"]),
        *(f'{{"doubleValue":{number}}}' for number in ["0", "-0.0", '"NaN"', "NaN", "1e999", '"1.5"']),
        *('{"stringValue":"\\ud800"}', '{"stringValue":5}', '{"boolValue":0}', '{"string_value":"a"}', "null", "[]"),
        *('{"stringValue":"a","stringValue":"b"}', '{"bytesValue":"AA=="}'),
        *('{"arrayValue":{"values":[null]}}', '{"arrayValue":{"values":null}}', '{"arrayValue":{}}', '{"new":1}'),
    ],
)
def test_columnar_and_general_converters_agree_on_edge_values(value):
    span = f'{{"attributes":[{{"key":"k","value":{value}}}]}}'
    body = f'{{"resourceSpans":[{{"scopeSpans":[{{"spans":[{span}]}}]}}]}}'.encode()
    if columnar_payload := convert_canonical_json(TRACES, body):
        assert reserialize(TRACES, columnar_payload) == convert_json_document(TRACES, json.loads(body))


@pytest.mark.parametrize("body", [BATCH_JSON[:-1], BATCH_JSON * 2, BATCH_JSON + b"x", b"[%s]" % BATCH_JSON])
def test_large_body_that_is_not_one_object_is_rejected(body):
    with pytest.raises(UserError, match="not a valid OTLP traces request in JSON"):
        convert_json_request(TRACES, body)


def test_invalid_span_id_in_large_body_affects_only_that_span():
    first = TRACES.parse(BATCH).resource_spans[0].scope_spans[0].spans[0]
    body = BATCH_JSON.replace(first.span_id.hex().encode(), b"not-hexadecimal!")
    spans = TRACES.parse(convert_json_request(TRACES, body)).resource_spans[0].scope_spans[0].spans
    assert [len(span.span_id) == 8 for span in spans] == [False] + [True] * 99


def test_read_requests_reads_large_json_lines_with_bom_and_crlf(tmp_path):
    (tmp_path / "traces.jsonl").write_bytes(b"\xef\xbb\xbf" + (BATCH_JSON + b"\r\n") * 2)
    assert [reserialize(*request) for request in read_requests(tmp_path / "traces.jsonl")] == [BATCH, BATCH]
