"""`latest_observed_at` reaches the store by every path, and is inferred for what store format 1 wrote.

`released/format-1` is the export that release 0.1.0 wrote after adding `released/evidence.csv`.
"""

import shutil
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

import duckdb
import httpx
import pytest

from outcomegate.app.backends.connect import Target, open_backend
from outcomegate.app.cli.importing import import_paths
from outcomegate.app.distributed.export_backend import open_exports
from outcomegate.app.exports.load import list_export_files
from outcomegate.app.exports.write import write_export
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.verification import runner
from outcomegate.client import Client
from outcomegate.collector.evidence.files import read_evidence
from outcomegate.collector.parquet.location import Location
from outcomegate.core.storage.store import MIGRATIONS
from outcomegate.core.time import get_utc_now
from tests.app.exports.test_one_report import InProcessScheduler
from tests.support.harness import Harness

RELEASED = Path(__file__).with_name("released")
INFERRED = {
    "date": "2026-06-02 12:00:00",
    "minute": "2026-06-02 03:31:00",
    "second": "2026-06-02 03:30:06",
    "millisecond": "2026-06-02 03:30:05.251",
    "microsecond": "2026-06-01 15:30:05.250002",
    "junit": "2026-06-03 03:30:05.250001",
    "last-day": "9999-12-31 23:59:59.999999",
    "no-time": None,
}


def query_latest_times(backend):
    rows = backend.run_sql("select trial_id, latest_observed_at::varchar as latest from raw_evidence").to_pylist()
    assert len(rows) == len({row["trial_id"] for row in rows})
    return {row["trial_id"]: row["latest"] for row in rows}


def read_released_evidence():
    return read_evidence((RELEASED / "evidence.csv").read_bytes())


@pytest.fixture
def format_1_path(tmp_path):
    path = tmp_path / "format-1.duckdb"
    with duckdb.connect(path) as connection:
        connection.execute(f"{MIGRATIONS[0].read_text()}; update store_info set format = 1")
        connection.execute(f"""
            insert into raw_evidence by name select * exclude said_again replace (('0x' || digest)::uhugeint as digest)
            from read_parquet('{RELEASED}/format-1/evidence/*/*.parquet', hive_partitioning = false)""")
    return path


def test_migration_infers_latest_observed_at_and_keeps_digests(format_1_path):
    with closing(Workspace(format_1_path)) as workspace:
        backend = Harness(workspace).backend
        assert backend.add_evidence(read_released_evidence()) == 0
        assert query_latest_times(backend) == INFERRED


@pytest.mark.parametrize("kill_point", ["Store.checkpoint", "Store.close"])
def test_migration_killed_before_or_after_its_checkpoint_loses_nothing(format_1_path, kill_point):
    program = f"""
import os, pathlib, sys
from outcomegate.core.storage.store import Store
{kill_point} = lambda _: os.kill(os.getpid(), 9)
Store(pathlib.Path(sys.argv[1]), 256).close()"""
    assert subprocess.run([sys.executable, "-c", program, format_1_path]).returncode == -9
    with closing(Workspace(format_1_path)) as workspace:
        backend = Harness(workspace).backend
        import_paths(backend, [RELEASED / "format-1"], print)
        assert query_latest_times(backend) == INFERRED


@pytest.mark.parametrize("scheduler", [None, InProcessScheduler()], ids=["local", "partitioned"])
def test_exports_of_both_store_formats_load_separately_and_combined(store, tmp_path, scheduler):
    def query_export():
        with open_exports(list_export_files([str(directory)], pytest.fail), store.policy, scheduler) as backend:
            return query_latest_times(backend)

    directory = shutil.copytree(RELEASED / "format-1", tmp_path / "export")
    assert query_export() == INFERRED
    store.add_evidence({"trial_id": "new", "status": "pass", "observed_at": "2026-06-01T15:30:00Z"})
    write_export(store.backend, Location.parse(str(directory)))
    assert query_export() == INFERRED | {"new": "2026-06-01 15:30:01"}


def test_server_stores_latest_observed_at_from_api_client_and_released_client(server):
    path, record = server.workspace.store.path, {"status": "pass", "observed_at": "2026-06-01T15:30Z"}
    headers = {"Authorization": f"Bearer {server.server_info.token}"}
    httpx.post(f"{server.server_info.url}/api/evidence", json=[record | {"trial_id": "api"}], headers=headers)
    Client(path).record(trial_id="client", **record)
    with open_backend(Target(path)) as remote:
        remote.add_evidence(read_released_evidence().drop_columns("latest_observed_at"))
        assert query_latest_times(remote) == INFERRED | dict.fromkeys(("api", "client"), "2026-06-01 15:31:00")


def test_built_in_verifier_time_is_stored_as_exact(store):
    now = get_utc_now().replace(microsecond=1)
    runner.store_evidence(
        store.backend, [{"trial_id": "t", "status": "pass", "verifier": "ledger", "observed_at": now}]
    )
    assert datetime.fromisoformat(query_latest_times(store.backend)["t"]) - now == timedelta(microseconds=1)
