"""Measures the disk size, query latency and ingest rate of a store with ten million spans."""

import statistics
import time
import timeit
from datetime import UTC, datetime, timedelta

from outcomegate.analyzer.gate.selection import Selection
from outcomegate.app.backends.connect import Target, open_backend
from outcomegate.app.backends.operations.explain import EXPLAIN, ExplainRequest
from outcomegate.app.backends.operations.gate import GATE
from tests.benchmarks import receivers
from tests.benchmarks.bench_ingest import SPANS_PER_REQUEST, measure_outcomegate_rate
from tests.benchmarks.commands import measure_command, measure_median_seconds
from tests.benchmarks.load import SPANS_PER_TRIAL, START_NS, derive_trial_id
from tests.benchmarks.senders import send_payloads
from tests.benchmarks.stores import build_lean_requests, build_lean_store, copy_directory, create_directory, scale_count


def run_benchmark():
    """Yield rows of (description, target, measurement)."""
    span_count = scale_count(10_000_000)
    directory, trial_count = copy_directory(build_lean_store(span_count)), span_count // SPANS_PER_TRIAL
    sizes = {path.suffix: path.stat().st_size / span_count for path in directory.glob("*.duckdb*") if path.is_file()}
    breakdown = f"{sizes['.duckdb']:.0f} in the store, {sizes['.cache']:.0f} in its cache"
    yield "Disk for each span", "200 bytes", f"{sum(sizes.values()):.0f} ({breakdown})"
    yield (
        f"`gate` on {span_count:,} spans, from cold, with its cache on disk",
        "8 s, 2 GB",
        str(measure_command(directory, "gate")),
    )

    middle = datetime.fromtimestamp(START_NS / 1e9 + trial_count * 0.04, UTC)
    hour = Selection(since=middle, until=middle + timedelta(hours=1))
    with receivers.run_outcomegate(directory) as receiver:
        measure_command(directory, "gate")
        seconds_by_delay = {0: [], 3: []}
        for number in range(10):
            send_payloads(receiver, build_lean_requests(1000, trial_count + 100 * number), 1)
            time.sleep(delay_seconds := 3 * (number % 2))
            seconds_by_delay[delay_seconds].append(measure_command(directory, "gate").seconds)
        immediate_seconds, delayed_seconds = map(statistics.median, seconds_by_delay.values())
        times = f"{immediate_seconds:.2f} s immediately, {delayed_seconds:.2f} s after 3 s"
        measured = f"{times}; server {receiver.peak_bytes / 1e9:.2f} GB"
        yield "`gate` again, served, after 1,000 new spans", "1 s, 2 GB", measured
        trial = derive_trial_id(0, trial_count // 3)
        yield (
            "`explain`, served",
            "0.5 s",
            _time_request_and_command(directory, EXPLAIN, ExplainRequest(name=trial), "explain", trial),
        )
        arguments = ("gate", "--since", hour.since.isoformat(), "--until", hour.until.isoformat())
        yield "`gate` over one hour, served", "0.5 s", _time_request_and_command(directory, GATE, hour, *arguments)

    payloads = build_lean_requests(scale_count(2000) * SPANS_PER_REQUEST, trial_count + 1000, SPANS_PER_REQUEST)
    (empty_store_rate, _), (full_store_rate, _) = (
        measure_outcomegate_rate(target_directory, payloads, len(payloads) * SPANS_PER_REQUEST, 32)
        for target_directory in (create_directory(), directory)
    )
    yield (
        "Ingest into it",
        "80% of an empty store's rate",
        f"{full_store_rate / empty_store_rate:.0%} ({full_store_rate:,.0f} spans/s)",
    )


def _time_request_and_command(directory, operation, request, *arguments):
    with open_backend(Target(directory / "outcomegate.duckdb", directory / "outcomegate.toml")) as backend:
        http_seconds = statistics.median(timeit.repeat(lambda: backend.run_operation(operation, request), number=1))
    return f"{http_seconds:.2f} s over HTTP, {measure_median_seconds(directory, *arguments):.2f} s as a whole command"
