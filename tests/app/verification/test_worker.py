"""Continuous verification in a real server."""

from contextlib import closing

from outcomegate.app.server.serve import ListenAddress, run_server
from tests.app.verification.helpers import get_span_time
from tests.support.harness import Harness, parse_policy
from tests.support.otlp import build_agent_span, build_tool_span
from tests.support.server_process import wait_until
from tests.support.target_systems import HttpLedger, SqliteLedger, build_verifier_toml


def get_check_count(server, status):
    return server.workspace.verifier_state.get_check_counts()["ledger", status]


def test_serve_verifies_effect_after_outage_ends(tmp_path):
    with closing(HttpLedger()) as ledger:
        policy = build_verifier_toml(**ledger.settings)
        with run_server(tmp_path / "outcomegate.duckdb", parse_policy(policy), ListenAddress()) as server:
            store = Harness(server.workspace, policy)
            ledger.add_refunds("A")
            with ledger.simulate_outage():
                store.send_records(build_agent_span("t"), build_tool_span("t", "refund", {"order_id": "A"}))
                wait_until(lambda: get_check_count(server, "unavailable") >= 2)
            wait_until(lambda: get_check_count(server, "verified"))
            assert [row["status"] for row in store.query_rows("from evidence order by seq")] == [
                "unavailable",
                "verified",
            ]


def test_serve_with_late_write_and_later_retry_corrects_both_verdicts(tmp_path):
    start = get_span_time() - 60
    ledger = SqliteLedger(tmp_path)
    policy = build_verifier_toml(**ledger.settings)
    with run_server(tmp_path / "outcomegate.duckdb", parse_policy(policy), ListenAddress()) as server:
        store = Harness(server.workspace, policy)
        store.send_records(
            build_tool_span("t", "refund", {"order_id": "A"}, "timed-out", error="TimeoutError", start=start)
        )
        wait_until(lambda: get_check_count(server, "failed") >= 2)
        ledger.add_refunds("A")
        wait_until(lambda: get_check_count(server, "verified"))
        store.send_records(build_tool_span("t", "refund", {"order_id": "A"}, "retry", start=start + 9))
        wait_until(lambda: get_check_count(server, "verified") >= 2)
        records = store.query_rows("select tool_call_id, status from evidence order by tool_call_id, seq")
    assert [tuple(record.values()) for record in records] == [
        ("retry", "verified"),
        ("timed-out", "failed"),
        ("timed-out", "verified"),
        ("timed-out", "failed"),
    ]


def test_serve_probes_open_trial_until_it_waits(tmp_path):
    probe = {"type": "file", "root": str(tmp_path), "path": "{trial_id}.log", "kind": "progress", "interval": "300ms"}
    policy = build_verifier_toml(**probe, tool=None)
    attributes, start = {"outcomegate.trial.id": "job"}, get_span_time() - 60
    with run_server(tmp_path / "outcomegate.duckdb", parse_policy(policy), ListenAddress()) as server:
        store = Harness(server.workspace, policy)
        store.send_records(build_tool_span("t", "edit", attributes=attributes, start=start))
        wait_until(lambda: get_check_count(server, "stalled"))
        (tmp_path / "job.log").touch()
        wait_until(lambda: get_check_count(server, "advanced"))
        store.send_records(build_agent_span("t", attributes | {"outcomegate.completion": "waiting"}, start=start))
        wait_until(lambda: get_check_count(server, "waiting"))
        windows = store.query_rows("select windows_advanced, windows_stalled, windows_waiting from trials")
    assert list(windows[0].values()) == [1, get_check_count(server, "stalled"), 1]
