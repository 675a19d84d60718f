"""Requests that a loopback server rejects, and how it counts them. Only the headers name other hosts."""

import threading

import grpc
import httpx
import pytest

from outcomegate.collector.otlp.signals import TRACES
from tests.support.harness import Harness
from tests.support.otlp import Span, build_trace_request
from tests.support.server_process import wait_until

BROWSER = "Mozilla/5.0 (X11; Linux x86_64)"
EXPORT_METHOD = f"/{TRACES.grpc_service}/Export"


@pytest.fixture(scope="module")
def client(server):
    with httpx.Client(base_url=server.server_info.url, trust_env=False, verify=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def channel(server):
    with grpc.insecure_channel(server.server_info.grpc_url.removeprefix("http://")) as channel:
        yield channel


def post_span(client, name, headers):
    body = build_trace_request([Span(name, name)]).SerializeToString()
    return client.post("/v1/traces", content=body, headers={"content-type": "application/x-protobuf"} | headers)


def get_rejection_count(client, code):
    sample = f'outcomegate_ingest_refusals_total{{code="{code}",signal="traces"}} '
    return float(client.get("/metrics").text.partition(sample)[2].split()[0])


def wait_for_rejection_count(client, code, expected):
    wait_until(lambda: get_rejection_count(client, code) >= expected, timeout=10)
    return get_rejection_count(client, code)


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://site.example:4318", "host": "site.example:4318"},
        {"origin": "https://site.example"},
        {"origin": "https://site.example", "authorization": "Bearer not-a-valid-token"},
        {"origin": "http://localhost.site.example"},
        {"origin": "http://127.0.0.1.site.example"},
        {"origin": "http://notlocalhost"},
        {"origin": "http://192.0.2.1"},
        {"origin": "http://["},
        {"origin": "null"},
        {"host": "site.example:4318", "user-agent": BROWSER},
    ],
    ids=str,
)
def test_otlp_from_another_site_is_rejected_without_a_token(server, client, headers):
    name = str(headers)
    assert post_span(client, name, headers).status_code == 401
    assert Harness(server.workspace).query_rows("from spans where name = $name", name=name) == []
    token = {"authorization": f"Bearer {server.access.admin_token}"}
    assert post_span(client, name, headers | token).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "http://localhost:3000", "user-agent": BROWSER},
        {"origin": "http://app.localhost"},
        {"origin": "https://127.0.0.2:8443"},
        {"origin": "http://[::1]:3000"},
        {"host": "host.docker.internal:4318"},
        {"host": "tunnel.company.example"},
    ],
    ids=str,
)
def test_otlp_from_a_local_page_or_an_exporter_requires_no_token(client, headers):
    assert post_span(client, "accepted", headers).status_code == 200


def test_get_requests_from_another_site_are_rejected_without_a_token(client):
    origin = {"origin": "https://site.example"}
    assert [client.get(path, headers=origin).status_code for path in ("/healthz", "/metrics", "/")] == [401] * 3
    hosts = ["site.example:4318", "site.example.", "host.docker.internal:4318", "outcomegate", "[::1]:4318"]
    assert [client.get("/metrics", headers={"host": host}).status_code for host in hosts] == [401, 401, 200, 200, 200]
    assert client.get("/healthz", headers={"host": "site.example"}).status_code == 200


@pytest.mark.parametrize("compression", [grpc.Compression.NoCompression, grpc.Compression.Gzip])
def test_oversized_grpc_message_is_counted_as_413(client, channel, compression):
    expected = get_rejection_count(client, 413) + 1
    with pytest.raises(grpc.RpcError) as raised:
        channel.unary_unary(EXPORT_METHOD)(bytes(64 * 2**20 + 1), compression=compression, timeout=60)
    assert raised.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert wait_for_rejection_count(client, 413, expected) == expected


def test_grpc_deadline_before_the_message_is_counted_as_retryable(client, channel):
    oversized_count, expected = get_rejection_count(client, 413), get_rejection_count(client, 503) + 1
    finished = threading.Event()
    with pytest.raises(grpc.RpcError):
        channel.stream_unary(EXPORT_METHOD)(iter(finished.wait, True), timeout=0.3)
    finished.set()
    assert wait_for_rejection_count(client, 503, expected) == expected
    assert get_rejection_count(client, 413) == oversized_count
