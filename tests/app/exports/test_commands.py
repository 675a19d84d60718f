"""The `export` command, the `--from` option and the server's scheduled export."""

import json

import pytest
from typer.testing import CliRunner

from outcomegate.app.cli.main import build_cli
from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.collector.parquet.watermarks import get_export_watermark
from outcomegate.core.errors import UserError
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness, parse_policy
from tests.support.otlp import Span, build_agent_span, build_chat_span, build_tool_span, derive_trace_id
from tests.support.server_process import wait_until


def invoke_cli(*arguments):
    return CliRunner().invoke(build_cli(), arguments, catch_exceptions=False)


def test_from_option_joins_spans_and_evidence_of_different_receivers(store, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "outcomegate.toml").write_text(CUSTOM_PRICE_POLICY)
    call = build_chat_span("t", 1000, 100)
    Harness(server.workspace).send_records(build_agent_span("t"), call)
    assert "Exported 2 spans to" in invoke_cli("export", "west", "--db", str(server.workspace.store.path)).stderr
    store.send_records(call, build_tool_span("t", "refund", call_id="call-1"))
    store.add_evidence({"trace_id": derive_trace_id("t"), "status": "pass"})
    store.workspace.close()
    assert "Exported 2 spans, 1 evidence record to" in invoke_cli("export", "east").stderr

    source_options = ("--from", "west", "--from", "east/", "--format", "json")
    gate = invoke_cli("gate", *source_options)
    assert gate.exit_code == 1
    assert json.loads(gate.stdout)["variants"][0]["cost"]["per_verified_outcome_usd"] == pytest.approx(0.0028)
    effects = json.loads(invoke_cli("effects", "--status", "unknown", *source_options).stdout)
    assert [row["tool"] for row in effects] == ["refund"]
    rows = json.loads(invoke_cli("sql", "select count(*) as spans from spans", *source_options).stdout)
    assert rows == [{"spans": 3}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gate", "--engine", "ray"], "pass --from"),
        (["gate", "--from", "west", "--db", "other.duckdb"], "omit --db"),
        (["export"], "set export.to in the policy"),
        (["export", "west"], "there is no store"),
        (["import", "west"], "'west' does not exist"),
    ],
)
def test_invalid_usage_raises_user_error_and_creates_no_file(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        invoke_cli(*arguments)
    assert list(tmp_path.iterdir()) == []


def get_watermark(context):
    with context.workspace.store.connect() as connection:
        return get_export_watermark(connection)


def test_server_exports_on_schedule_and_at_shutdown(tmp_path):
    def start_server(cron):
        policy = parse_policy(f"export = {{ to = '{tmp_path}/out', cron = '{cron}' }}" if cron else "")
        return run_server(tmp_path / "outcomegate.duckdb", policy, ListenAddress())

    def count_files():
        return len(list(tmp_path.glob("out/spans/*/*.parquet")))

    with start_server("0 0 29 2 *") as context:
        Harness(context.workspace).send_records(Span("first"))
        wait_until(lambda: get_watermark(context) == 0)
        assert count_files() == 0
    assert count_files() == 1
    with start_server("* * * * * *") as context:
        Harness(context.workspace).send_records(Span("second"))
        wait_until(lambda: get_watermark(context) == 2)
        assert count_files() == 2
    with start_server(None) as context:
        wait_until(lambda: get_watermark(context) is None)
