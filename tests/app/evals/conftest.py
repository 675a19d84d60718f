"""Fixtures for evaluation tests: an in-process runner and a mock judge server."""

import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.app.evals.run_helpers import run_cases


@pytest.fixture
def run_evaluation(server, tmp_path):
    """`run_cases`, bound to the test's directory and the store of the module's server."""
    return partial(run_cases, tmp_path, server.workspace.store.path)


class _JudgeHandler(BaseHTTPRequestHandler):
    """Sends `server.responses` in order, then repeats the last one."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append({"path": self.path, "key": self.headers["Authorization"], "body": body})
        response = self.server.responses[min(len(self.server.requests), len(self.server.responses)) - 1]
        if response == "hang":
            self.server.stop_event.wait()
            return
        if response == "endless body":
            self.send_response(200)
            self.end_headers()
            while not self.server.stop_event.wait(0.02):
                self.request.sendall(b" ")
            return
        if isinstance(response, str):
            usage = {"prompt_tokens": 1000, "completion_tokens": 50}
            response = 200, {}, json.dumps({"choices": [{"message": {"content": response}}], "usage": usage})
        status, headers, text = response
        self.send_response(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def judge_server():
    """A loopback model server. A response is a completion's text, (status, headers, body), "hang" or "endless body"."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _JudgeHandler) as http_server:
        http_server.requests, http_server.stop_event = [], threading.Event()
        http_server.url = f"http://127.0.0.1:{http_server.server_port}/v1"
        http_server.handle_error = lambda *_: None
        threading.Thread(target=http_server.serve_forever, args=(0.01,)).start()
        yield http_server
        http_server.stop_event.set()
        http_server.shutdown()
