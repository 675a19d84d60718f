"""Measures `evidence add` with a million records, from process start to exit."""

import csv
import json
import random
import subprocess
import time
from datetime import UTC, datetime, timedelta

from tests.benchmarks.load import derive_trial_id
from tests.benchmarks.stores import build_lean_requests, create_directory, scale_count
from tests.support.harness import COMMAND

_FIELDS = ("kind", "trial_id", "status", "score", "verifier", "observed_at", "detail")


def run_benchmark():
    """Yield rows of (description, target, measurement)."""
    count = scale_count(1_000_000)
    for name, write_records in (("JSON lines", _write_lines), ("CSV", _write_csv)):
        directory = create_directory()
        with (directory / "evidence").open("w", newline="") as file:
            write_records(file, _generate_records(count))
        new_store_seconds = _time_evidence_add(directory, count, "new.duckdb")
        (directory / "spans.pb").write_bytes(*build_lean_requests(500))
        subprocess.run([COMMAND, "import", "spans.pb"], cwd=directory, check=True, capture_output=True)
        seconds = _time_evidence_add(directory, count, "outcomegate.duckdb")
        measured = f"{seconds:.1f} s; {new_store_seconds:.1f} s if it must create the store"
        yield f"`evidence add`, {count:,} records as {name}", "5 s", measured


def _time_evidence_add(directory, count, store):
    start_time = time.perf_counter()
    command = [COMMAND, "evidence", "add", "evidence", "--db", store]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert f"{count:,} added" in result.stderr, result.stderr
    return time.perf_counter() - start_time


def _generate_records(count):
    """Yield four outcome records for each quality record, with unique ids, times and details."""
    rng, start = random.Random(0), datetime(2027, 1, 1, tzinfo=UTC)
    for number in range(count):
        status = rng.choice(("verified", "verified", "failed"))
        result_fields = {"status": status} if number % 5 else {"kind": "quality", "score": round(rng.random(), 4)}
        yield result_fields | {
            "trial_id": derive_trial_id(0, number),
            "verifier": "ledger",
            "observed_at": (start + timedelta(milliseconds=80 * number)).isoformat(),
            "detail": f"order A-{rng.randrange(10**7)}, 1 row",
        }


def _write_lines(file, records):
    file.writelines(f"{json.dumps(record)}\n" for record in records)


def _write_csv(file, records):
    writer = csv.DictWriter(file, _FIELDS)
    writer.writeheader()
    writer.writerows(records)
