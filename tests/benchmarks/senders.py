"""OTLP senders that use little CPU. Each waits for a response before it sends its next request."""

import asyncio
import re
import time
from contextlib import asynccontextmanager
from dataclasses import dataclass

import grpc
import uvloop

PROTOBUF = {"Content-Type": "application/x-protobuf"}


@dataclass(frozen=True)
class SendResult:
    """The total elapsed seconds, and the latency of each request in seconds."""

    seconds: float
    latencies: list[float]

    @property
    def p99(self):
        return sorted(self.latencies)[len(self.latencies) * 99 // 100]


def send_payloads(receiver, payloads, sender_count, transport="http", headers=PROTOBUF):
    """Send `payloads` to `receiver` over `sender_count` connections, and return a `SendResult` once all succeed."""
    connect = _connect_grpc if transport == "grpc" else _connect_http
    pending_payloads, latencies = iter(payloads), []

    async def run_sender():
        async with connect(receiver, headers) as export_payload:
            for payload in pending_payloads:
                start_time = time.perf_counter()
                await export_payload(payload)
                latencies.append(time.perf_counter() - start_time)

    async def run_all_senders():
        await asyncio.gather(*(run_sender() for _ in range(sender_count)))

    start_time = time.perf_counter()
    uvloop.run(run_all_senders())
    return SendResult(time.perf_counter() - start_time, latencies)


@asynccontextmanager
async def _connect_http(receiver, headers):
    reader, writer = await asyncio.open_connection("127.0.0.1", receiver.http_port)
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    request_head = f"POST /v1/traces HTTP/1.1\r\nHost: 127.0.0.1:{receiver.http_port}\r\n{lines}"

    async def export_payload(payload):
        writer.writelines([f"{request_head}Content-Length: {len(payload)}\r\n\r\n".encode(), payload])
        response_head = await reader.readuntil(b"\r\n\r\n")
        body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", response_head)[1]))
        assert response_head.startswith(b"HTTP/1.1 200"), (response_head, body)

    yield export_payload
    writer.close()


@asynccontextmanager
async def _connect_grpc(receiver, _headers):
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0), ("grpc.enable_retries", 0)]
    async with grpc.aio.insecure_channel(f"127.0.0.1:{receiver.grpc_port}", options) as channel:
        yield channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")
