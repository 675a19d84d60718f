"""Querying a backup or a stopped server's store with a stock DuckDB client, and restoring a backup."""

import shutil
import stat
from contextlib import closing

import duckdb
import pytest

from outcomegate.analyzer.models.catalog import VIEWS
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.server import serve
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness, parse_policy, run_command
from tests.support.otlp import Log, build_agent_span, build_chat_span, build_tool_span, derive_trace_id

EXPECTED_COST = pytest.approx((1000 * 2 + 100 * 8) / 1e6)
STOCK_CLIENT_CONFIG = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}


@pytest.fixture(scope="module")
def backup(tmp_path_factory):
    """The directory of a stopped server, whose backup `copy.duckdb` lacks the last trial, and the backup's rows."""
    directory = tmp_path_factory.mktemp("backup")
    (directory / "outcomegate.toml").write_text(CUSTOM_PRICE_POLICY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(serve, "QUERY_GRACE_SECONDS", 120)
        with serve.run_server(
            directory / "outcomegate.duckdb", parse_policy(CUSTOM_PRICE_POLICY), serve.ListenAddress()
        ) as context:
            store = Harness(context.workspace)
            wait_attributes = {"outcomegate.wait.deadline": "2999-01-01T00:00:00Z"}
            store.send_records(
                build_agent_span("t", wait_attributes),
                build_chat_span("t"),
                build_tool_span("t", "refund", {"order": 1}, "c"),
                Log("note", trace="t"),
            )
            store.add_evidence(
                {"trace_id": derive_trace_id("t"), "status": "pass"},
                {"kind": "effect", "tool_call_id": "c", "status": "pass"},
            )
            views = {view: store.backend.run_sql(f"from {view} order by all").to_pylist() for view in VIEWS}
            result = run_command("backup", "copy.duckdb", cwd=directory)
            assert result.returncode == 0, result.stderr
            store.send_records(build_agent_span("later"), build_chat_span("later", model="gpt-4o"))
    return directory, views


@pytest.mark.parametrize("view_names", [["trials", "spans"], pytest.param(VIEWS, marks=pytest.mark.integration)])
def test_backup_has_same_rows_and_column_comments_in_stock_duckdb(backup, view_names):
    directory, views = backup
    assert stat.S_IMODE((directory / "copy.duckdb").stat().st_mode) == 0o600
    with duckdb.connect(directory / "copy.duckdb", read_only=True, config=STOCK_CLIENT_CONFIG) as client:
        client.execute("set timezone = 'Asia/Tokyo'")
        for view in view_names:
            assert client.sql(f"from {view} order by all").to_arrow_table().to_pylist() == views[view]
        commented_views_query = (
            "select table_name from duckdb_columns() group by all having bool_and(comment is not null)"
        )
        assert {name for (name,) in client.execute(commented_views_query).fetchall()} >= set(VIEWS)


@pytest.mark.integration
@pytest.mark.parametrize("name", ["it's 1 copy.db", "store", "cache.duckdb", "trials.duckdb", "main.db", "raw_spans"])
def test_backup_is_queryable_under_any_file_name(backup, tmp_path, name):
    path = shutil.copy(backup[0] / "copy.duckdb", tmp_path / name)
    with duckdb.connect(path, read_only=True, config=STOCK_CLIENT_CONFIG) as client:
        assert client.sql("select cost_usd from trials").fetchall() == [(EXPECTED_COST,)]
    with duckdb.connect(config=STOCK_CLIENT_CONFIG) as client:
        client.execute(f"attach {duckdb.ConstantExpression(str(path))} as other (read_only)")
        assert client.sql("select cost_usd from other.trials").fetchall() == [(EXPECTED_COST,)]


def test_stopped_store_has_views_with_latest_prices(backup):
    with duckdb.connect(backup[0] / "outcomegate.duckdb", read_only=True, config=STOCK_CLIENT_CONFIG) as client:
        costs = client.sql("select cost_usd from llm_calls order by model").fetchall()
    assert costs == [(EXPECTED_COST,), (pytest.approx((1000 * 2.5 + 100 * 10) / 1e6),)]


def test_restored_backup_ignores_stale_cache(backup, tmp_path):
    for trace_name in ("first", "second"):
        shutil.copy(backup[0] / "copy.duckdb", tmp_path / "store")
        with closing(Workspace(tmp_path / "store")) as workspace:
            store = Harness(workspace)
            store.send_records(build_agent_span(trace_name))
            outcomes = {trial["trial_id"]: trial["outcome"] for trial in store.query_rows("from trials")}
        assert outcomes == {derive_trace_id("t"): "verified", derive_trace_id(trace_name): "missing"}


@pytest.mark.integration
def test_publish_views_and_backup_succeed_during_open_session(store):
    store.send_records(build_agent_span("t"), build_chat_span("t"))
    with store.workspace.analyzer.open_session(store.policy.to_analysis_policy()):
        store.workspace.publish_views(store.policy.to_analysis_policy())
        with (
            store.workspace.create_backup(store.policy.to_analysis_policy()) as path,
            duckdb.connect(path, read_only=True) as client,
        ):
            assert client.sql("select cost_usd from trials").fetchall() == [(EXPECTED_COST,)]


def test_backup_rejects_store_as_destination(backup):
    result = run_command("backup", "./outcomegate.duckdb", cwd=backup[0])
    assert (result.returncode, "in use" in result.stderr) == (2, True)
