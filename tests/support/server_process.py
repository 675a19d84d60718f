"""Runs `outcomegate serve` in a subprocess, and polls for conditions."""

import os
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from outcomegate.app.runtime.server_info import find_server
from tests.support.harness import COMMAND

ADMIN_TOKEN = "the-admin-token-of-the-test"


@dataclass
class ServerProcess:
    """A running `outcomegate serve` process."""

    process: subprocess.Popen
    store: Path
    log_file: Path
    http: httpx.Client
    """A client that sends the admin token."""

    @property
    def url(self):
        return str(self.http.base_url)

    def get_report(self):
        """Return the JSON of the gate report."""
        return self.http.get("/api/gate").raise_for_status().json()

    def query_rows(self, query):
        """Return the JSON rows of `query`."""
        return self.http.post("/api/sql", json={"query": query}).raise_for_status().json()


def wait_until(condition, timeout=60):
    """Return the first true result of `condition`. Fail after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.05)
    return result


@contextmanager
def run_server_process(store, *arguments, cwd):
    """Yield the `ServerProcess` for `store` once it is ready, and terminate it on exit."""
    log_file = store.with_name("server.log")
    command = [COMMAND, "serve", "--db", store, "--grpc-port", "0", "--http-port", "0", *arguments]
    environment = os.environ | {"OUTCOMEGATE_TOKEN": ADMIN_TOKEN}
    with log_file.open("w") as log, subprocess.Popen(command, cwd=cwd, env=environment, stderr=log) as process:
        try:
            url = wait_until(lambda: find_server(store)).url
            headers = {"authorization": f"Bearer {ADMIN_TOKEN}"}
            with httpx.Client(base_url=url, headers=headers, trust_env=False, verify=False, timeout=60) as http:
                yield ServerProcess(process, store, log_file, http)
        finally:
            process.terminate()
