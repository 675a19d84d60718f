"""The cache is never used for a diverged copy of the store, and is rebuilt when it is corrupt."""

import io
import shutil
from contextlib import closing, contextmanager

import httpx
import pytest

from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.core.errors import UserError
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness, parse_policy, run_command
from tests.support.trials import TrialBuilder

HEADER_BYTES, BLOCK_BYTES = 3 * 4096, 2**18
TRIAL_COUNT = 3000


@contextmanager
def open_store(path):
    with closing(Workspace(path)) as workspace:
        yield Harness(workspace)


def add_verdicts(store, *statuses):
    store.add_evidence(
        *({"trial_id": "v1-1", "status": status, "detail": str(index)} for index, status in enumerate(statuses))
    )


def leave_last_commit_in_log(store):
    store.workspace.store.checkpoint()
    add_verdicts(store, "verified")
    with store.workspace.store.connect() as connection:
        connection.execute("pragma disable_checkpoint_on_shutdown")


@pytest.fixture(scope="module")
def unverified_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("unverified") / "store"
    with open_store(path) as store:
        TrialBuilder().add_trials("v1", "m").write_to(store)
    return path


@pytest.mark.parametrize("record_count", [1, 2], ids=["same seq", "higher seq"])
def test_gate_ignores_the_cache_after_a_diverged_copy_replaces_the_store(unverified_store, tmp_path, record_count):
    original, copy = (shutil.copy(unverified_store, tmp_path / name) for name in ("original", "copy"))
    with open_store(original) as store:
        add_verdicts(store, "verified")
        assert store.run_gate().verdict == "pass"
    with open_store(copy) as store:
        add_verdicts(store, "failed")
        store.add_evidence(*[{"trial_id": "other", "variant": "v2", "status": "verified"}] * (record_count - 1))
    shutil.copy(copy, original)
    with open_store(original) as store:
        assert store.run_gate(variants=["v1"]).verdict == "fail"


def test_gate_ignores_the_cache_of_a_store_that_was_copied_while_open(unverified_store, tmp_path):
    original, copy = shutil.copy(unverified_store, tmp_path / "original"), tmp_path / "copy"
    with open_store(original) as store:
        add_verdicts(store, "unavailable")
        store.workspace.store.checkpoint()
        shutil.copy(original, copy)
        add_verdicts(store, "verified")
        assert store.run_gate().verdict == "pass"
    with open_store(copy) as store:
        add_verdicts(store, "failed")
    shutil.copy(copy, original)
    with open_store(original) as store:
        assert store.run_gate().verdict == "fail"


@pytest.mark.parametrize("is_session_checkpointed", [False, True])
def test_log_of_a_killed_process_is_not_applied_to_a_diverged_copy(unverified_store, tmp_path, is_session_checkpointed):
    original, copy = (shutil.copy(unverified_store, tmp_path / name) for name in ("original", "copy"))
    with open_store(copy) as store:
        add_verdicts(store, "failed")
    with open_store(original) as store:
        add_verdicts(store, "unavailable")
        if is_session_checkpointed:
            leave_last_commit_in_log(store)
    if not is_session_checkpointed:
        with open_store(original) as store:
            leave_last_commit_in_log(store)
    shutil.copy(copy, original)
    with pytest.raises(UserError, match=r"original\.wal belongs to another copy"), open_store(original):
        pass
    assert original.read_bytes() == copy.read_bytes()
    (tmp_path / "original.wal").unlink()
    with open_store(original) as store:
        assert store.run_gate().verdict == "fail"


def test_cache_is_reused_when_a_later_session_appends_rows(unverified_store, tmp_path):
    path = shutil.copy(unverified_store, tmp_path / "store")
    with open_store(path) as store:
        store.run_gate()
    for _ in range(2):  # The second session receives only a duplicate record.
        with open_store(path) as store:
            add_verdicts(store, "verified")
    with open_store(path) as store, store.workspace.store.connect() as connection:
        assert len(connection.execute("from cache.stages").fetchall()) == 2


@pytest.fixture(scope="module")
def cached_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("cached")
    (directory / "outcomegate.toml").write_text(CUSTOM_PRICE_POLICY)
    with open_store(directory / "outcomegate.duckdb") as store:
        TrialBuilder().add_trials("v1", "v" * TRIAL_COUNT).write_to(store).run_gate()
        with store.workspace.store.connect() as connection:
            table_blocks = {
                name: {
                    block
                    for schema, table in connection.execute(
                        "select schema_name, table_name from duckdb_tables() where database_name = ?", [name]
                    ).fetchall()
                    for (block,) in connection.execute(
                        f"checkpoint {name}; select block_id from pragma_storage_info('{name}.{schema}.{table}')"
                        " where block_id >= 0"
                    ).fetchall()
                    if table in ("trial_totals", "raw_spans")
                }
                for name in ("store", "cache")
            }
    return directory, table_blocks


def copy_with_corrupt_blocks(cached_directory, output_directory, database):
    """Return a store in which the data of `trial_totals` in the cache, or of `raw_spans` in the store, is corrupt."""
    directory, table_blocks = cached_directory
    shutil.copytree(directory, output_directory, dirs_exist_ok=True)
    assert table_blocks[database]
    with (output_directory / {"store": "outcomegate.duckdb", "cache": "outcomegate.duckdb.cache"}[database]).open(
        "r+b"
    ) as file:
        for block in table_blocks[database]:
            file.seek(HEADER_BYTES + block * BLOCK_BYTES + 100)
            file.write(b"corrupt!" * 8)
    return output_directory / "outcomegate.duckdb"


def test_gate_command_rebuilds_a_corrupt_cache(cached_directory, tmp_path):
    copy_with_corrupt_blocks(cached_directory, tmp_path, "cache")
    result = run_command("gate", cwd=tmp_path)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False)
    assert f"{TRIAL_COUNT:,}" in result.stdout


@pytest.mark.parametrize("first_reader", ["sql", "refresh", "backup"])
def test_each_reader_rebuilds_a_corrupt_cache(cached_directory, tmp_path, first_reader):
    with open_store(copy_with_corrupt_blocks(cached_directory, tmp_path, "cache")) as store:
        if first_reader != "sql":
            add_verdicts(store, "verified")
        if first_reader == "refresh":
            store.workspace.publish_views(store.backend.policy)
        if first_reader == "backup":
            store.backend.write_backup(sink := io.BytesIO())
            assert sink.getvalue()[8:12] == b"DUCK"
        assert [row["outcome"] for row in store.query_rows("from trials")] == ["verified"] * TRIAL_COUNT


@pytest.mark.parametrize(("path", "expected"), [("/api/gate", '"verdict":"pass"'), ("/", "Gate: pass")])
def test_server_rebuilds_a_corrupt_cache(cached_directory, tmp_path, path, expected):
    store_path = copy_with_corrupt_blocks(cached_directory, tmp_path, "cache")
    with run_server(store_path, parse_policy(CUSTOM_PRICE_POLICY), ListenAddress()) as server:
        headers = {"authorization": f"Bearer {server.access.admin_token}"}
        response = httpx.get(server.server_info.url + path, headers=headers, trust_env=False, timeout=60)
    assert (response.status_code, expected in response.text) == (200, True)


def test_sql_command_on_corrupt_store_exits_2_and_names_store(cached_directory, tmp_path):
    path = copy_with_corrupt_blocks(cached_directory, tmp_path, "store")
    result = run_command("sql", "from spans", cwd=tmp_path)
    assert (result.returncode, "Traceback" in result.stderr) == (2, False)
    assert f"the store {path}" in result.stderr and "corrupt" in result.stderr.lower()


def test_query_that_quotes_a_corruption_message_does_not_rebuild_cache(store, caplog):
    with pytest.raises(UserError, match=r"^Invalid Input"):
        store.query_rows("select error('Corrupt database file')")
    assert "rebuilding" not in caplog.text
