"""Measures `export`, and the gate over an export on two Ray nodes with one CPU each. Requires the extra `ray`."""

import json
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from tests.benchmarks.load import SPANS_PER_TRIAL
from tests.benchmarks.stores import build_lean_store, create_directory, scale_count
from tests.support.cluster import LOOPBACK_ONLY_PREFIX, RAY_ADDRESS, RAY_ENVIRONMENT, run_ray_cluster
from tests.support.harness import COMMAND, REPOSITORY

MIB = 2**20


def run_benchmark():
    """Yield rows of (description, target, measurement)."""
    if not find_spec("ray"):
        yield "Gate on Ray", "", "not run: install the extra `ray`"
        return
    for span_count in (scale_count(1_000_000), scale_count(10_000_000)):
        store, directory = build_lean_store(span_count) / "outcomegate.duckdb", create_directory()
        seconds, cpu_seconds = _time_command([COMMAND, "export", "export", "--db", store], directory)
        size = sum(file.stat().st_size for file in directory.glob("export/*/*/*"))
        yield (
            f"Export {span_count:,} spans",
            "",
            f"{seconds:.1f} s, {cpu_seconds:.1f} s of CPU, {size / span_count:.0f} bytes a span",
        )

        command = [*LOOPBACK_ONLY_PREFIX, sys.executable, "-m", __name__, directory]
        result = json.loads(subprocess.run(command, cwd=REPOSITORY, stdout=subprocess.PIPE, check=True).stdout)
        assert result["trials"] == span_count // SPANS_PER_TRIAL
        yield (
            f"Gate on Ray over {span_count:,} spans, two workers",
            "worker memory follows the partition",
            f"{result['seconds']:.0f} s; peak memory {result['worker'] / MIB:.0f} MiB in a worker,"
            f" {result['command'] / MIB:.0f} MiB in the command",
        )


def _time_command(command, directory):
    def get_cpu_seconds():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    start_time, cpu_before = time.perf_counter(), get_cpu_seconds()
    subprocess.run(command, cwd=directory, check=True, capture_output=True)
    return time.perf_counter() - start_time, get_cpu_seconds() - cpu_before


def _measure_gate_on_ray(directory):
    command = [COMMAND, "gate", "--from", "export", "--engine", "ray", "--format", "json"]
    with run_ray_cluster(object_store_bytes=1024 * MIB) as nodes, (directory / "report.json").open("w") as report:
        start_time, peaks = time.perf_counter(), {"worker": 0, "command": 0}
        with subprocess.Popen(
            command, cwd=directory, stdout=report, env=os.environ | RAY_ENVIRONMENT | {"RAY_ADDRESS": RAY_ADDRESS}
        ) as process:
            while process.poll() is None:
                workers = [pid for node in nodes for pid in node.find_worker_pids()]
                for _ in range(20):
                    for role, pids in (("worker", workers), ("command", [process.pid])):
                        peaks[role] = max([peaks[role], *map(_read_private_bytes, pids)])
                    time.sleep(0.025)
        seconds = time.perf_counter() - start_time
    trials = sum(row["trials"] for row in json.loads((directory / "report.json").read_text())["variants"])
    return peaks | {"seconds": seconds, "trials": trials}


def _read_private_bytes(pid):
    """Return the anonymous resident bytes of `pid`, which exclude the node's shared, fixed-size object store."""
    with suppress(OSError, IndexError):
        return int(Path(f"/proc/{pid}/status").read_text().partition("RssAnon:")[2].split()[0]) * 1024
    return 0


if __name__ == "__main__":
    print(json.dumps(_measure_gate_on_ray(Path(sys.argv[1]))))
