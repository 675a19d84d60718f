"""Runs OTLP receivers in subprocesses, on free loopback ports."""

import re
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.endurance.server_and_senders import find_free_ports
from tests.support.harness import COMMAND, REPOSITORY


@dataclass(frozen=True)
class Receiver:
    """A running receiver process."""

    pid: int
    http_port: int
    grpc_port: int
    seconds_to_ready: float

    @property
    def cpu_seconds(self):
        user, system = Path(f"/proc/{self.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        return (int(user) + int(system)) / 100

    @property
    def peak_bytes(self):
        return read_peak_bytes(self.pid)


def read_peak_bytes(pid):
    """Return the peak resident size of the process `pid`, or 0 if it has exited."""
    match = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(match[1]) * 1024 if match else 0


def run_outcomegate(directory):
    """Return `run_receiver` for `outcomegate serve`, with the store and policy in `directory`."""
    return run_receiver(lambda http, grpc: [COMMAND, "serve", "--http-port", http, "--grpc-port", grpc], directory)


def run_baseline(directory):
    """Return `run_receiver` for the baseline receiver, with its database in `directory`."""
    store = directory / "baseline.duckdb"
    return run_receiver(lambda *ports: [sys.executable, "-m", "tests.benchmarks.baseline", store, *ports], REPOSITORY)


@contextmanager
def run_receiver(build_command, directory, health_path="/healthz", **options):
    """Run `build_command(http_port, grpc_port)` in `directory`, and yield its `Receiver` once it is ready."""
    ports = find_free_ports(2)
    client = httpx.Client(trust_env=False, verify=False)
    start_time = time.perf_counter()
    command = [str(argument) for argument in build_command(*ports)]
    with subprocess.Popen(command, cwd=directory, stderr=subprocess.DEVNULL, **options) as process, client:
        try:
            while not _is_ready(client, f"http://127.0.0.1:{ports[0]}{health_path}"):
                assert process.poll() is None, f"{command} exited before it was ready"
                time.sleep(0.02)
            yield Receiver(process.pid, *ports, time.perf_counter() - start_time)
        finally:
            process.terminate()


def _is_ready(client, url):
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False
