"""Runs all benchmarks, or the named ones, and prints a Markdown table: `python -m tests.benchmarks [NAME...]`."""

import sys

from tests.benchmarks import (
    bench_evidence,
    bench_first_queries,
    bench_growth,
    bench_ingest,
    bench_large_store,
    bench_maintenance,
    bench_pages,
    bench_peers,
    bench_ray,
    bench_runner,
    bench_verify,
)

BENCHMARKS = {
    "evidence": bench_evidence.run_benchmark,
    "first_queries": bench_first_queries.run_benchmark,
    "growth": bench_growth.run_benchmark,
    "ingest": bench_ingest.run_benchmark,
    "large_store": bench_large_store.run_benchmark,
    "maintenance": bench_maintenance.run_benchmark,
    "pages": bench_pages.run_benchmark,
    "peers": bench_peers.run_benchmark,
    "ray": bench_ray.run_benchmark,
    "runner": bench_runner.run_benchmark,
    "verify": bench_verify.run_benchmark,
}

if __name__ == "__main__":
    benchmarks = [BENCHMARKS[name] for name in sys.argv[1:] or BENCHMARKS]
    print("| Work | Target | Measured |\n|---|---|---|")
    for run_benchmark in benchmarks:
        for row in run_benchmark():
            print(f"| {' | '.join(row)} |", flush=True)
