"""Opening a store: formats, locks, and files left by other processes."""

import os
import subprocess
import sys
import threading
from contextlib import closing

import duckdb
import pytest

from outcomegate.app.backends.connect import Target, open_backend
from outcomegate.app.runtime.server_info import find_server
from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.core.errors import UserError
from outcomegate.core.storage import store as store_module
from outcomegate.core.storage.store import MIGRATIONS, STORE_FORMAT, Store, StoreLockedError
from tests.support.harness import Harness, parse_policy
from tests.support.otlp import Span

INSERT_EVIDENCE = "insert into raw_evidence (seq, digest, kind, received_at) values (7, 1, 'outcome', now())"


def create_crashed_store(path, store_format, *statements):
    """Create a store of `store_format` whose last commit is only in the write-ahead log, as after a kill."""
    with duckdb.connect(path) as connection:
        for script in MIGRATIONS[:store_format]:
            connection.execute(script.read_text())
        connection.execute(
            f"update store_info set format = {store_format}; checkpoint; pragma disable_checkpoint_on_shutdown"
        )
        connection.execute("; ".join([INSERT_EVIDENCE, *statements]))


def fetch_value(store, query):
    with store.connect() as connection:
        return connection.execute(query).fetchall()[0][0]


@pytest.mark.parametrize("store_format", range(1, STORE_FORMAT + 1))
def test_store_migrates_and_checkpoints_only_older_formats(tmp_path, store_format):
    create_crashed_store(tmp_path / "store", store_format)
    with closing(Store(tmp_path / "store", 256)) as store:
        wal_path = tmp_path / "store.wal"
        assert (wal_path.exists() and wal_path.stat().st_size > 0) == (store_format == STORE_FORMAT)
        assert fetch_value(store, "select (format, (select count(*) from raw_evidence)) from store_info") == (
            STORE_FORMAT,
            1,
        )
        assert store.last_seq == 7


def test_failed_migration_leaves_store_unchanged(tmp_path, monkeypatch):
    create_crashed_store(tmp_path / "store", 1)
    (tmp_path / "next.sql").write_text("delete from raw_evidence; select error('stopped');")
    with monkeypatch.context() as patch, pytest.raises(duckdb.Error, match="stopped"):
        patch.setattr(store_module, "MIGRATIONS", [*MIGRATIONS, tmp_path / "next.sql"])
        patch.setattr(store_module, "STORE_FORMAT", STORE_FORMAT + 1)
        Store(tmp_path / "store", 256)
    with duckdb.connect(tmp_path / "store") as connection:
        assert connection.execute("select format, seq from store_info, raw_evidence").fetchall() == [(1, 7)]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (f"update store_info set format = {STORE_FORMAT + 1}", "Upgrade"),
        ("drop table store_info", "not an Outcomegate"),
    ],
)
def test_store_rejects_newer_format_and_foreign_database_without_modifying_them(tmp_path, change, message):
    create_crashed_store(tmp_path / "store", STORE_FORMAT, change)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(UserError, match=message):
        Store(tmp_path / "store", 256)
    assert len(files) == 2 and {path: path.read_bytes() for path in files} == files


def test_store_rejects_invalid_paths_and_initializes_empty_file(tmp_path):
    (tmp_path / "notes.csv").write_text("a,b\n1,2\n")
    for path in (tmp_path / "notes.csv", tmp_path, tmp_path / "absent" / "store"):
        with pytest.raises(UserError, match="cannot open the store"):
            Store(path, 256)
    assert (tmp_path / "notes.csv").read_text() == "a,b\n1,2\n"
    (tmp_path / "empty").touch()
    Store(tmp_path / "empty", 256).close()


def test_new_store_discards_wal_of_deleted_store(tmp_path):
    create_crashed_store(tmp_path / "store", STORE_FORMAT)
    (tmp_path / "store").unlink()
    with closing(Store(tmp_path / "store", 256)) as store:
        assert fetch_value(store, "select count(*) from raw_evidence") == 0


def test_connect_waits_for_lock_and_ignores_stale_server_info(tmp_path):
    path = tmp_path / "store"
    (tmp_path / "store.server").write_text(f'{{"url": "", "grpc_url": "", "token": "", "pid": {os.getpid()}}}')
    open_store = Store(path, 256)
    assert find_server(path) is None
    with pytest.raises(StoreLockedError, match="another"):
        Store(path, 256)
    threading.Timer(0.3, open_store.close).start()
    with open_backend(Target(path)) as backend:
        assert backend.run_sql("from spans").num_rows == 0


def test_served_store_is_locked_but_queryable_through_server(server):
    path = server.workspace.store.path
    Harness(server.workspace).send_records(Span("t"))
    script = "import duckdb, sys; duckdb.connect(sys.argv[1], read_only=True)"
    assert "lock" in subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True).stderr
    with open_backend(Target(path)) as backend:
        assert backend.run_sql("from spans").num_rows == 1
    with (
        pytest.raises(UserError, match=f"already served at {server.server_info.url}"),
        run_server(path, parse_policy(""), ListenAddress()),
    ):
        pass


def test_store_schema_has_no_indexes(store):
    keys = "select count(*) from duckdb_constraints() where constraint_type in ('PRIMARY KEY', 'UNIQUE')"
    assert fetch_value(store.workspace.store, f"select ({keys}) + (select count(*) from duckdb_indexes())") == 0
