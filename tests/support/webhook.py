"""A webhook receiver on loopback that records its requests."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

SECRET_PATH = "/hooks/path-that-is-secret"


class RecordedRequest(NamedTuple):
    """One POST request. The names in `headers` are lower case."""

    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(RecordedRequest(self.path, headers, body))
        status_code = self.server.status_codes.pop(0) if self.server.status_codes else 200
        if status_code is None:
            self.rfile.read()
            return
        self.send_response(status_code)
        self.send_header("location", "/elsewhere")
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def run_webhook_server(*status_codes):
    """Yield a server with `url` and `requests` that responds with `status_codes` in order, and then with 200.

    For a status code of None, it sends no response until the client disconnects.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.status_codes, server.requests = list(status_codes), []
        server.url = f"http://127.0.0.1:{server.server_port}{SECRET_PATH}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
