"""Invalid UTF-8 in an OTLP request becomes U+FFFD, and the rest of the request is stored."""

import grpc
import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcomegate.collector.importers.otlp_files import read_requests
from outcomegate.collector.otlp import signals
from outcomegate.collector.otlp.json_columns import MIN_COLUMNAR_BYTES
from outcomegate.collector.otlp.signals import LOGS, METRICS, TRACES
from outcomegate.core.errors import ForbiddenError, UserError
from tests.support.any_otlp import any_values, encode_otlp_json, log_requests, trace_requests
from tests.support.harness import Harness
from tests.support.otlp import Log, Span, build_logs_request, build_trace_request, to_key_values, to_unix_nanos

TRANSPORTS = ["grpc", "http-protobuf", "http-json", "http-large-json", "file-protobuf", "file-json"]
NAME_COLUMNS = {TRACES: ("spans", "name"), LOGS: ("logs", "event_name"), METRICS: ("metric_points", "name")}
# Three bytes each, as U+FFFD is, so that a substitution keeps the lengths in a protobuf message right.
MARKER = "\ufffd".encode()
TRUNCATED_EMOJI = "😀".encode()[:3]


def build_request(signal, names):
    attributes, resource = {"note": ["é", names[0]]}, {"service.name": "shop", "host.name": names[0]}
    if signal is TRACES:
        return build_trace_request([Span(name, name, attributes=attributes, resource=resource) for name in names])
    if signal is LOGS:
        return build_logs_request([Log(name, attributes, resource=resource) for name in names])
    point = {"time_unix_nano": to_unix_nanos(0), "as_int": 1, "attributes": to_key_values(attributes)}
    metrics = [{"name": name, "gauge": {"data_points": [point]}} for name in names]
    resource_group = {"resource": {"attributes": to_key_values(resource)}, "scope_metrics": [{"metrics": metrics}]}
    return METRICS.request_class(resource_metrics=[resource_group])


def send_request(server, signal, transport, request, path):
    body = encode_otlp_json(request).replace(rb"\ufffd", MARKER) if "json" in transport else request.SerializeToString()
    body = body.replace(MARKER, TRUNCATED_EMOJI) + b" " * MIN_COLUMNAR_BYTES * ("large" in transport)
    if transport == "grpc":
        with grpc.insecure_channel(server.server_info.grpc_url.removeprefix("http://")) as channel:
            channel.unary_unary(f"/{signal.grpc_service}/Export")(body)
    elif transport.startswith("http"):
        headers = {"Content-Type": "application/json" if "json" in transport else "application/x-protobuf"}
        url = f"{server.server_info.url}/v1/{signal.name}"
        httpx.post(url, content=body, headers=headers, trust_env=False, verify=False).raise_for_status()
    else:
        path.write_bytes(body)
        Harness(server.workspace).backend.ingest_requests(read_requests(path))


@pytest.mark.parametrize("signal", NAME_COLUMNS, ids=lambda signal: signal.name)
def test_invalid_utf8_is_replaced_on_every_transport(server, tmp_path, signal):
    expected_notes = {}
    for transport in TRANSPORTS:
        names = [f"{transport} truncated \ufffd", f"{transport} intact"]
        send_request(server, signal, transport, build_request(signal, names), tmp_path / "request")
        expected_notes |= {name: ["é", names[0]] for name in names}
    view, column = NAME_COLUMNS[signal]
    rows = Harness(server.workspace).query_rows(f"select {column} as name, attributes, resource from {view}")
    assert {row["name"]: row["attributes"]["note"] for row in rows} == expected_notes
    assert all(row["resource"]["host.name"] == row["attributes"]["note"][1] for row in rows)


@settings(max_examples=60)
@given(st.tuples(st.just(TRACES), trace_requests(any_values)) | st.tuples(st.just(LOGS), log_requests(any_values)))
def test_repair_changes_only_the_invalid_sequences(signal_and_request):
    signal, request = signal_and_request
    payload = request.SerializeToString()
    original = "é😀\u2028".encode()
    damaged, expected = (payload.replace(original, original[:-3] + end) for end in (TRUNCATED_EMOJI, MARKER))
    assert signal.parse(signal.repair(damaged)).SerializeToString() == expected


def test_service_restriction_applies_to_request_with_invalid_utf8(store):
    payload = build_request(TRACES, ["\ufffd"]).SerializeToString().replace(MARKER, b"\xff\xff\xff")
    assert store.workspace.ingest.submit(TRACES, payload, "shop").result() == 0
    with pytest.raises(ForbiddenError):
        store.workspace.ingest.submit(TRACES, payload, "another-service")


def test_repair_rejects_request_that_then_exceeds_size_limit(monkeypatch):
    payload = build_request(TRACES, ["\ufffd" * 100]).SerializeToString().replace(MARKER, b"\xff\xff\xff")
    monkeypatch.setattr(signals, "MAX_REQUEST_BYTES", len(payload))
    with pytest.raises(UserError, match="once invalid UTF-8 is replaced"):
        TRACES.repair(payload)
