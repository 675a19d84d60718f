"""Tests the receivers against the OTLP specification and the unmodified Python exporters."""

import asyncio
import gc
import gzip
import json
import socket
import stat
import threading
import tracemalloc
import zlib
from compression import zstd
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import pytest
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc import log_exporter as grpc_logs
from opentelemetry.exporter.otlp.proto.grpc import metric_exporter as grpc_metrics
from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc_traces
from opentelemetry.exporter.otlp.proto.http import log_exporter as http_logs
from opentelemetry.exporter.otlp.proto.http import metric_exporter as http_metrics
from opentelemetry.exporter.otlp.proto.http import trace_exporter as http_traces
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from outcomegate.collector.otlp.signals import SIGNALS, TRACES
from outcomegate.collector.pipeline import ingest
from outcomegate.collector.receivers import bodies
from tests.support.harness import PUBLIC_DATA, Harness, requires_public_data
from tests.support.otlp import Span, build_trace_request

PROTOBUF, JSON = "application/x-protobuf", "application/json"
MAX_BODY_BYTES = 64 * 2**20
EXPORTERS = {"http": (http_traces, http_logs, http_metrics), "grpc": (grpc_traces, grpc_logs, grpc_metrics)}


@pytest.fixture(scope="module")
def client(server):
    with httpx.Client(base_url=server.server_info.url, trust_env=False, verify=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def grpc_export(server):
    with grpc.insecure_channel(server.server_info.grpc_url.removeprefix("http://")) as channel:
        yield channel.unary_unary(f"/{TRACES.grpc_service}/Export")


def post_otlp(client, body, content_type=PROTOBUF, encoding=None, path="/v1/traces"):
    headers = {"Content-Type": content_type} | ({"Content-Encoding": encoding} if encoding else {})
    return client.post(path, content=body, headers=headers)


def build_span_payload(name, **fields):
    return build_trace_request([Span(name, name, id="only", **fields)]).SerializeToString()


def count_rows(server, name, view="spans", column="name"):
    return len(Harness(server.workspace).query_rows(f"from {view} where {column} = $name", name=name))


def get_error_message(response):
    is_json = response.headers["content-type"] == JSON
    return response.json()["message"] if is_json else Status.FromString(response.content).message


def configure_exporters(server, protocol, monkeypatch):
    address = server.server_info
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", address.url if protocol == "http" else address.grpc_url)
    return EXPORTERS[protocol]


def export_span(traces, name):
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(traces.OTLPSpanExporter()))
    provider.get_tracer("test").start_span(name).end()
    provider.shutdown()


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("protocol", EXPORTERS)
def test_python_exporters_deliver_all_signals_with_only_endpoint_set(server, monkeypatch, protocol, compression):
    traces, logs, metrics = configure_exporters(server, protocol, monkeypatch)
    if compression:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", compression)
    name = f"{protocol}.{compression}".lower()
    export_span(traces, name)
    loggers = LoggerProvider()
    loggers.add_log_record_processor(SimpleLogRecordProcessor(logs.OTLPLogExporter()))
    loggers.get_logger("test").emit(event_name=name)
    loggers.shutdown()
    meters = MeterProvider([PeriodicExportingMetricReader(metrics.OTLPMetricExporter())])
    meters.get_meter("test").create_counter(name).add(1)
    meters.shutdown()
    counts = (
        count_rows(server, name),
        count_rows(server, name, "logs", "event_name"),
        count_rows(server, name, "metric_points"),
    )
    assert counts == (1, 1, 1)


@pytest.mark.parametrize("protocol", EXPORTERS)
def test_exporter_retries_successfully_after_full_queue(server, monkeypatch, protocol):
    traces, *_ = configure_exporters(server, protocol, monkeypatch)
    error_counts = server.workspace.ingest.error_counts
    count_before = error_counts["traces", 503]
    with ThreadPoolExecutor(1) as executor:
        with monkeypatch.context() as patch:
            patch.setattr(ingest, "MAX_QUEUED_BYTES", 0)
            export_future = executor.submit(export_span, traces, f"retried {protocol}")
            while error_counts["traces", 503] == count_before and not export_future.done():
                threading.Event().wait(0.01)
        export_future.result()
    assert (error_counts["traces", 503] > count_before, count_rows(server, f"retried {protocol}")) == (True, 1)


def test_full_queue_response_has_retry_delay_for_http_and_grpc(client, grpc_export, monkeypatch):
    monkeypatch.setattr(ingest, "MAX_QUEUED_BYTES", 0)
    response = post_otlp(client, build_span_payload("full"))
    assert (response.status_code, response.headers["retry-after"]) == (503, "1")
    with pytest.raises(grpc.RpcError) as raised:
        grpc_export(build_span_payload("full"))
    trailers, retry_info = dict(raised.value.trailing_metadata()), RetryInfo()
    assert Status.FromString(trailers["grpc-status-details-bin"]).details[0].Unpack(retry_info)
    assert RetryInfo.FromString(trailers["google.rpc.retryinfo-bin"]) == retry_info
    assert (raised.value.code(), retry_info.retry_delay.seconds) == (grpc.StatusCode.UNAVAILABLE, 1)


@pytest.mark.parametrize(
    ("encoding", "compress"),
    [("identity", bytes), ("gzip", gzip.compress), ("deflate", zlib.compress), ("zstd", zstd.compress)],
)
def test_compressed_chunked_body_sent_twice_is_stored_once(server, client, encoding, compress):
    body = compress(build_span_payload(encoding))
    for _ in range(2):
        response = post_otlp(client, iter([body[:9], body[9:]]), encoding=encoding)
        assert (response.status_code, response.headers["content-type"], response.content) == (200, PROTOBUF, b"")
    assert count_rows(server, encoding) == 1


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize(("content_type", "body"), [(PROTOBUF, b""), (f"{JSON}; charset=utf-8", b"{}"), (JSON, b"")])
def test_empty_request_succeeds(client, signal, content_type, body):
    response = post_otlp(client, body, content_type, path=f"/v1/{signal}")
    assert (response.status_code, response.content) == (200, b"" if content_type == PROTOBUF else b"{}")


@pytest.mark.parametrize(
    ("status", "expected_message", "post_arguments"),
    [
        (400, "not a valid OTLP", (b"\xff\xff",)),
        (400, "not a valid OTLP", (build_span_payload("truncated")[:-3],)),
        (400, "OTLP", (b'{"resourceSpans": [', JSON)),
        (400, "OTLP", (b'{"resourceSpans": 7}', JSON)),
        (400, "OTLP", (b"[" * 100_000, JSON)),
        (400, "gzip", (gzip.compress(build_span_payload("truncated"))[:-9], PROTOBUF, "gzip")),
        (413, "64 MiB", (gzip.compress(bytes(2**20)) * 1024, PROTOBUF, "gzip")),
        (413, "64 MiB", (zstd.compress(bytes(2**20)) * 1024, JSON, "zstd")),
        (415, "text/plain", (b"{}", "text/plain")),
        (415, "'br'", (b"", PROTOBUF, "br")),
        (404, "/v1/traces/", (b"", PROTOBUF, None, "/v1/traces/")),
        (404, "profiles", (b"{}", JSON, None, "/v1development/profiles")),
    ],
    ids=lambda value: value if isinstance(value, int | str) else "",
)
def test_error_response_has_status_and_message_in_request_encoding(client, status, expected_message, post_arguments):
    response = post_otlp(client, *post_arguments)
    assert (response.status_code, expected_message in get_error_message(response)) == (status, True), get_error_message(
        response
    )
    assert response.headers["content-type"] == (PROTOBUF if post_arguments[1:2] in ((), (PROTOBUF,)) else JSON)


def test_internal_error_returns_retryable_status(server, client, monkeypatch):
    monkeypatch.setattr(server.workspace.ingest, "submit", None)
    response = client.post("/v1/traces", json={}, headers={"Connection": "close"})
    assert (response.status_code, "TypeError" in get_error_message(response)) == (503, True)


def test_get_request_returns_405(client):
    response = client.get("/v1/traces")
    assert (response.status_code, response.headers["allow"]) == (405, "POST")


def test_nested_value_is_stored_within_depth_limit_and_rejected_beyond_it(server, client):
    def build_nested_request(depth):
        value = '{"arrayValue": {"values": [' * depth + '{"intValue": 1}' + "]}}" * depth
        span = f'"traceId": "{"1" * 32}", "spanId": "{depth:016}", "name": "nested"'
        attributes = f'"attributes": [{{"key": "k", "value": {value}}}]'
        return f'{{"resourceSpans": [{{"scopeSpans": [{{"spans": [{{{span}, {attributes}}}]}}]}}]}}'

    assert [post_otlp(client, build_nested_request(depth), JSON).status_code for depth in (30, 60, 5000)] == [
        200,
        400,
        400,
    ]
    assert count_rows(server, "nested") == 1


def test_large_request_is_stored_and_oversized_or_invalid_one_is_not_retryable(server, client, grpc_export):
    grpc_export(build_span_payload("large", attributes={"text": "x" * 5 * 2**20}))
    assert count_rows(server, "large") == 1
    assert post_otlp(client, bytes(MAX_BODY_BYTES + 1)).status_code == 413
    with pytest.raises(grpc.RpcError) as raised:
        grpc_export(bytes(MAX_BODY_BYTES + 1), compression=grpc.Compression.Gzip)
    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert "google.rpc.retryinfo-bin" not in dict(raised.value.trailing_metadata())
    with pytest.raises(grpc.RpcError) as raised:
        grpc_export(b"\xff\xff")
    assert raised.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_invalid_id_rejects_only_that_span(server, client, grpc_export):
    request = build_trace_request([Span("t", "partly") for _ in range(4)])
    spans = [resource_group.scope_spans[0].spans[0] for resource_group in request.resource_spans]
    spans[0].trace_id, spans[1].span_id, spans[2].span_id = bytes(16), b"", b"short"
    for body in (post_otlp(client, request.SerializeToString()).content, grpc_export(request.SerializeToString())):
        partial = TRACES.response_class.FromString(body).partial_success
        assert (partial.rejected_spans, "id" in partial.error_message) == (3, True)
    spans = [{"traceId": "AB" * 16, "spanId": span_id, "name": "partly", "new": 1} for span_id in ("CD" * 8, "zz")]
    response = post_otlp(client, json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}), JSON)
    assert (response.status_code, response.json()["partialSuccess"]["rejectedSpans"]) == (200, "1")
    assert count_rows(server, "partly") == 2
    assert Harness(server.workspace).query_rows("select sum(items) as items from rejections") == [{"items": 7}]


@requires_public_data
@pytest.mark.parametrize(
    ("example", "signal", "view"),
    [
        ("trace", "traces", "spans"),
        ("logs", "logs", "logs"),
        ("events", "logs", "logs"),
        ("metrics", "metrics", "metric_points"),
    ],
)
def test_specification_examples_are_stored(server, client, example, signal, view):
    body = (PUBLIC_DATA / "public-otlp" / "otlp-examples" / f"{example}.json").read_bytes()
    count_before = count_rows(server, "my.service", view, "service")
    response = post_otlp(client, body, JSON, path=f"/v1/{signal}")
    assert (response.status_code, response.json()) == (200, {})
    assert count_rows(server, "my.service", view, "service") - count_before == max(body.count(b'"dataPoints"'), 1)


def test_idle_client_times_out_with_503_without_blocking_others(server, client, monkeypatch):
    monkeypatch.setattr(bodies, "READ_TIMEOUT_SECONDS", 1)
    with socket.create_connection(("127.0.0.1", httpx.URL(server.server_info.url).port), timeout=60) as idle_socket:
        head = f"POST /v1/traces HTTP/1.1\r\nHost: x\r\nContent-Type: {PROTOBUF}\r\nContent-Length: 99\r\n\r\n."
        idle_socket.sendall(head.encode())
        assert post_otlp(client, build_span_payload("beside")).status_code == 200
        assert idle_socket.recv(12) == b"HTTP/1.1 503"


def test_body_reader_limits_total_in_flight_bytes(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_IN_FLIGHT_BYTES", 0)
    reader = bodies.BodyReader(max_body_bytes=10)

    class SlowRequest:
        headers = {}

        async def stream(self):
            yield b"123456"
            await asyncio.sleep(0)

    async def read_concurrently_then_again():
        reads = (reader.read(SlowRequest(), len) for _ in range(2))
        return [*await asyncio.gather(*reads, return_exceptions=True), await reader.read(SlowRequest(), len)]

    assert list(map(str, asyncio.run(read_concurrently_then_again()))) == [
        "6",
        "in-flight request bodies exceed the limit of 0 MiB",
        "6",
    ]


def test_slow_queries_do_not_block_telemetry_or_evidence(server, client):
    admin = {"Authorization": f"Bearer {server.access.admin_token}"}
    # The lock simulates a long cache refresh, which blocks each of these queries on a thread.
    with ThreadPoolExecutor(12) as executor, server.workspace.analyzer._refresh_lock:
        futures = [executor.submit(client.get, "/api/gate", headers=admin) for _ in range(8)]
        query = {"query": "from trials"}
        futures += [executor.submit(client.post, "/api/sql", json=query, headers=admin) for _ in range(4)]
        threading.Event().wait(0.3)
        assert post_otlp(client, gzip.compress(build_span_payload("meanwhile")), encoding="gzip").status_code == 200
        assert client.post("/api/evidence", json=[{"trial_id": "t", "status": "pass"}], headers=admin).is_success
        assert client.get("/healthz").is_success
        assert not any(future.done() for future in futures)
    assert {future.result().status_code for future in futures} == {200}


def test_store_and_sidecar_files_have_owner_only_permissions(server):
    files = list(server.workspace.store.path.parent.iterdir())
    assert {".duckdb", ".token", ".server", ".cache"} <= {path.suffix for path in files}
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in files} == {0}


def test_rejected_request_is_freed_without_garbage_collection(server, client, grpc_export):
    size = 8 * 2**20
    token = {"Authorization": f"Bearer {server.server_info.token}"}
    gc.disable()
    tracemalloc.start()
    try:
        for _ in range(3):
            assert post_otlp(client, gzip.compress(b"\xff" * size), encoding="gzip").status_code == 400
            assert grpc_export.future(b"\xff" * size).code() is grpc.StatusCode.INVALID_ARGUMENT
            response = client.post("/api/evidence", content=b"[" + b" " * size, headers=token | {"Content-Type": JSON})
            assert response.status_code == 400
        exclude_test_allocations = [tracemalloc.Filter(False, __file__)]
        retained = tracemalloc.take_snapshot().filter_traces(exclude_test_allocations).statistics("filename")
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sum(statistic.size for statistic in retained) < 3 * size
