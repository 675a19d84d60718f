"""A server process that can be killed and restarted, and senders that record its acknowledgements."""

import itertools
import socket
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

import grpc
import httpx

from outcomegate.collector.otlp.signals import TRACES
from tests.support.harness import COMMAND

PROTOBUF = {"Content-Type": "application/x-protobuf"}


def find_free_ports(count):
    """Return `count` distinct loopback ports that are currently free."""
    with ExitStack() as sockets:
        return [sockets.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


class RestartableServer:
    """`outcomegate serve` with `policy`, on the same ports at each start. It logs to `serve.log` in `directory`."""

    def __init__(self, directory, policy="", store=None):
        self.directory, self.store = Path(directory), store or Path(directory, "outcomegate.duckdb")
        (self.directory / "outcomegate.toml").write_text(policy)
        self.http_port, self.grpc_port = find_free_ports(2)
        self.client = self.create_client()
        self.process = None

    def create_client(self):
        url = f"http://127.0.0.1:{self.http_port}"
        return httpx.Client(base_url=url, trust_env=False, verify=False, timeout=300)

    def spawn_process(self):
        """Start the process without waiting until it is ready."""
        ports = ["--http-port", str(self.http_port), "--grpc-port", str(self.grpc_port)]
        with (self.directory / "serve.log").open("a") as log:
            self.process = subprocess.Popen(
                [COMMAND, "serve", "--db", self.store, *ports], cwd=self.directory, stderr=log
            )

    def start(self):
        """Start the process, and return the seconds until it was ready."""
        start_time = time.monotonic()
        self.spawn_process()
        while True:
            with suppress(httpx.TransportError):
                if self.client.get("/healthz").is_success:
                    return time.monotonic() - start_time
            assert self.process.poll() is None, self.log_text
            time.sleep(0.02)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def post_json(self, path, body):
        """Post `body` to `path` with the admin token, and return the response."""
        token = Path(f"{self.store}.token").read_text().strip()
        return self.client.post(path, json=body, headers={"Authorization": f"Bearer {token}"})

    def query_rows(self, query):
        response = self.post_json("/api/sql", {"query": query})
        assert response.is_success, f"{response.text}\n{self.log_text}"
        return response.json()

    def read_memory_bytes(self, field):
        """Return the memory `field` of the process's /proc status, in bytes."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024

    @property
    def log_text(self):
        return (self.directory / "serve.log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self.client.close()


class RetryingSenders:
    """`count` threads, alternately HTTP and gRPC, that resend each request until it is acknowledged."""

    def __init__(self, server, count, build_request, interval_seconds=0.0):
        self.acknowledged, self.status_counts = set(), Counter()
        self.is_enabled, self._stop_event = threading.Event(), threading.Event()
        self._server, self._build_request, self._interval_seconds = server, build_request, interval_seconds
        self._numbers, self._lock = itertools.count(1), threading.Lock()
        transports = itertools.islice(itertools.cycle([self._send_over_http, self._send_over_grpc]), count)
        self._threads = [threading.Thread(target=transport, daemon=True) for transport in transports]
        self.is_enabled.set()
        for thread in self._threads:
            thread.start()

    def stop_and_join(self):
        """Stop sending new requests, and wait for those in flight."""
        self._stop_event.set()
        self.is_enabled.set()
        for thread in self._threads:
            thread.join()

    @property
    def permanent_errors(self):
        """The received statuses on which an exporter drops its batch."""
        return set(self.status_counts) - {"200", "OK", "503", "UNAVAILABLE", "CANCELLED", "no connection"}

    def _send_over_http(self):
        def send_payload(payload):
            try:
                return str(client.post("/v1/traces", content=payload, headers=PROTOBUF).status_code)
            except httpx.TransportError:
                return "no connection"

        with self._server.create_client() as client:
            self._send_requests(send_payload)

    def _send_over_grpc(self):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.max_reconnect_backoff_ms", 200)]
        with grpc.insecure_channel(f"127.0.0.1:{self._server.grpc_port}", options) as channel:
            export_method = channel.unary_unary(f"/{TRACES.grpc_service}/Export")
            self._send_requests(lambda payload: export_method.future(payload).code().name)

    def _send_requests(self, send_payload):
        while not self._stop_event.wait(self._interval_seconds):
            number = next(self._numbers)
            payload = self._build_request(number)
            while self.is_enabled.wait():
                status = send_payload(payload)
                with self._lock:
                    self.status_counts[status] += 1
                if status in ("200", "OK"):
                    self.acknowledged.add(number)
                    break
                if self.permanent_errors:
                    return
                time.sleep(1 if status == "503" else 0.2)


def create_request_factory(template):
    """Return a fast function from a number to a copy of the request `template` whose ids start with that number."""
    request, placeholder = TRACES.parse(template), b"\xf0\x9f\xff\xfe\xfd"
    for resource_spans in request.resource_spans:
        for span in (span for scope_spans in resource_spans.scope_spans for span in scope_spans.spans):
            for field in ("trace_id", "span_id", "parent_span_id"):
                if original_id := getattr(span, field):
                    setattr(span, field, placeholder + original_id[len(placeholder) :])
    serialized = request.SerializeToString()

    def build_request(number):
        payload = serialized.replace(placeholder, number.to_bytes(len(placeholder)))
        return payload.replace(b"########", b"%08d" % number)

    return build_request


def count_spans_by_request(server):
    """Return the counts of stored spans and of distinct span ids, by request number."""
    counts = "count(*) as span_count, count(distinct span_id) as distinct_count"
    rows = server.query_rows(f"select trace_id[:10] as number, {counts} from raw_spans group by all")
    return {int(row["number"], 16): (row["span_count"], row["distinct_count"]) for row in rows}
