"""Measures `verify` with a SQLite target system, and the CPU use of a server whose verifier is idle."""

import json
import sqlite3
import subprocess
import time
from contextlib import closing

from tests.benchmarks import receivers
from tests.benchmarks.load import POLICY, SPANS_PER_TRIAL
from tests.benchmarks.stores import build_lean_store, copy_directory, scale_count
from tests.support.harness import COMMAND

_VERIFIER = """
[[verifiers]]
name = "refunds"
type = "sql"
tool = "issue_refund"
url = "sqlite:///ledger.db"
query = "select 1 from refunds where call_id = :tool_call_id and order_id = :order_id"
"""
_IDLE_SECONDS = 60


def run_benchmark():
    """Yield rows of (description, target, measurement)."""
    effect_count = scale_count(10_000)
    for name, has_index in (("an index", True), ("no index", False)):
        seconds = _time_verify(_create_store_with_ledger(effect_count, has_index))
        yield f"`verify`, {effect_count:,} effects against SQLite with {name}", "10 s", f"{seconds:.1f} s"

    trial_count = scale_count(1_000_000)
    seconds = _time_verify(directory := _create_store_with_ledger(trial_count, has_index=True))
    yield f"`verify`, {trial_count:,} effects against SQLite with an index", "", f"{seconds:.0f} s"
    with receivers.run_outcomegate(directory) as server:
        time.sleep(_IDLE_SECONDS / 3)
        initial_cpu_seconds = server.cpu_seconds
        time.sleep(_IDLE_SECONDS)
        cpu_ratio = (server.cpu_seconds - initial_cpu_seconds) / _IDLE_SECONDS
    yield f"`serve` with an idle verifier, {trial_count:,} trials", "", f"{cpu_ratio:.1%} of a core"


def _create_store_with_ledger(trial_count, has_index):
    """Return a directory with a store that has one refund per trial, and a ledger that contains 90% of them."""
    directory = copy_directory(build_lean_store(trial_count * SPANS_PER_TRIAL))
    (directory / "outcomegate.toml").write_text(POLICY + _VERIFIER)
    refunds = _query_rows(directory, "select tool_call_id, arguments ->> 'order_id' from effects")
    with closing(sqlite3.connect(directory / "ledger.db")) as ledger, ledger:
        ledger.execute(f"create table refunds (call_id text {'primary key' if has_index else ''}, order_id text)")
        ledger.executemany("insert into refunds values (?, ?)", refunds[len(refunds) // 10 :])
    return directory


def _time_verify(directory):
    start_time = time.perf_counter()
    subprocess.run([COMMAND, "verify"], cwd=directory, check=True, capture_output=True)
    seconds = time.perf_counter() - start_time
    statuses = dict(_query_rows(directory, "select status, count(*) from effects group by all"))
    effect_count = sum(statuses.values())
    assert statuses == {"failed": effect_count // 10, "verified": effect_count - effect_count // 10}, statuses
    return seconds


def _query_rows(directory, query):
    result = subprocess.run([COMMAND, "sql", query, "--format", "json"], cwd=directory, check=True, capture_output=True)
    return [tuple(row.values()) for row in json.loads(result.stdout)]
