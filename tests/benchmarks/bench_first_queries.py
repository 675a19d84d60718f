"""Measures command startup and the first gate report, from process start to exit."""

import statistics
import sys

from tests.benchmarks import receivers
from tests.benchmarks.commands import measure_command, measure_median_seconds
from tests.benchmarks.senders import send_payloads
from tests.benchmarks.stores import build_lean_requests, create_directory, scale_count, write_requests

_BARE_DUCKDB = """
import duckdb
duckdb.connect("outcomegate.duckdb", read_only=True).sql('''
    select count(*), sum(tokens) from (
        select trace_id, sum((attributes ->> '/gen_ai.usage.input_tokens')::bigint) as tokens
        from raw_spans group by all
    )''').fetchall()"""


def run_benchmark():
    """Yield rows of (description, target, measurement)."""
    yield "`--help`", "0.2 s", f"{measure_median_seconds(create_directory(), '--help'):.2f} s"
    startup_seconds = []
    for _ in range(5):
        with receivers.run_outcomegate(create_directory()) as receiver:
            startup_seconds.append(receiver.seconds_to_ready)
    yield "`serve` until ready", "1.5 s", f"{statistics.median(startup_seconds):.2f} s"

    span_count = scale_count(1_000_000)
    payloads, server_directory, import_directory = (
        build_lean_requests(span_count),
        create_directory(),
        create_directory(),
    )
    with receivers.run_outcomegate(server_directory) as receiver:
        ingest_seconds = send_payloads(receiver, payloads, 32).seconds
        after_ingest_seconds = measure_command(server_directory, "gate").seconds
    write_requests(import_directory / "spans.pb", payloads)
    import_seconds = measure_command(import_directory, "import", "spans.pb").seconds
    after_import_seconds = measure_command(import_directory, "gate").seconds
    duckdb_seconds = measure_median_seconds(import_directory, "-c", _BARE_DUCKDB, program=sys.executable)
    description = f"First `gate` on {span_count:,} spans"
    yield (
        f"{description}, after `import`",
        "3x bare DuckDB",
        f"{after_import_seconds / duckdb_seconds:.1f}x ({after_import_seconds:.2f} s vs {duckdb_seconds:.2f} s)",
    )
    yield (
        f"{description}, immediately after ingest into a server",
        "3x",
        f"{after_ingest_seconds / duckdb_seconds:.1f}x ({after_ingest_seconds:.2f} s)",
    )
    rate = f"{span_count / import_seconds:,.0f} spans/s"
    yield "`import`, analysis included", "the ingest rate", f"{ingest_seconds / import_seconds:.0%} ({rate})"
