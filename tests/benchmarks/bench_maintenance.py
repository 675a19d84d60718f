"""Measures the ingest rate as the store grows, restart time after a kill, and the cost and effect of pruning."""

import json
import subprocess
import time

from tests.benchmarks.commands import measure_command
from tests.benchmarks.load import POLICY, SPANS_PER_TRIAL
from tests.benchmarks.senders import send_payloads
from tests.benchmarks.stores import build_lean_requests, build_lean_store, copy_directory, create_directory, scale_count
from tests.endurance.server_and_senders import PROTOBUF, RestartableServer
from tests.support.harness import COMMAND

_BATCH_COUNT = 30


def run_benchmark():
    """Yield rows of (description, target, measurement)."""
    yield from _measure_growth_and_restart()
    yield _measure_pruning()


def _measure_growth_and_restart():
    span_count, batch_seconds, max_restart_seconds = max(scale_count(100_000), 500), [], 0
    with RestartableServer(create_directory(), POLICY) as server:
        server.start()
        for batch in range(_BATCH_COUNT):
            batch_seconds.append(
                send_payloads(server, build_lean_requests(span_count, batch * span_count // SPANS_PER_TRIAL), 8).seconds
            )
        for batch in range(_BATCH_COUNT, _BATCH_COUNT + 4):  # The write-ahead log grows from one kill to the next.
            first_payload, *other_payloads = build_lean_requests(span_count, batch * span_count // SPANS_PER_TRIAL)
            send_payloads(server, other_payloads, 8)
            server.kill()
            start_time = time.perf_counter()
            server.start()
            server.client.post("/v1/traces", content=first_payload, headers=PROTOBUF).raise_for_status()
            max_restart_seconds = max(max_restart_seconds, time.perf_counter() - start_time)
    ratio = sum(batch_seconds[-10:]) / sum(batch_seconds[:10])
    yield f"{_BATCH_COUNT} batches of {span_count:,} random ids: last ten vs first ten", "flat", f"{ratio:.2f}x"
    yield (
        f"From a start after `kill -9` to the first acknowledgement, {_BATCH_COUNT * span_count:,} spans",
        "5 s",
        f"{max_restart_seconds:.1f} s",
    )


def _measure_pruning():
    span_count = scale_count(10_000_000)
    directory = copy_directory(build_lean_store(span_count))
    query = [COMMAND, "sql", "select median(start_time) as middle from trials", "--format", "json"]
    [row] = json.loads(subprocess.run(query, cwd=directory, check=True, capture_output=True).stdout)
    store = directory / "outcomegate.duckdb"
    initial_bytes, usage = store.stat().st_size, measure_command(directory, "prune", "--older-than", row["middle"])
    sizes = f"{initial_bytes / 1e6:,.0f} MB to {store.stat().st_size / 1e6:,.0f} MB"
    return f"`prune` of half of {span_count:,} spans", "half the disk back", f"{sizes}; {usage}"
