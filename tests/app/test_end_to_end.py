"""End-to-end tests of one trial, from spans to a verdict, with and without a server."""

import json

import pytest

from tests.support.harness import Harness, run_command
from tests.support.otlp import build_agent_span, build_chat_span, build_tool_span, derive_trace_id


def test_gate_fails_until_evidence_verifies_effect(store):
    store.send_records(
        build_agent_span("t"), build_chat_span("t", 1000, 100), build_tool_span("t", "refund", {"order": 1}, "call-1")
    )
    store.add_evidence({"trace_id": derive_trace_id("t"), "status": "pass"})
    assert store.run_gate().verdict == "fail"

    store.add_evidence({"kind": "effect", "tool_call_id": "call-1", "status": "verified"})
    report = store.run_gate()
    assert report.verdict == "pass"
    assert report.variants[0].cost.per_verified_outcome_usd == pytest.approx((1000 * 2 + 100 * 8) / 1e6)


def test_commands_use_server_that_has_store_open(server):
    Harness(server.workspace).send_records(
        build_agent_span("t", {"outcomegate.trial.id": "007"}), build_chat_span("t"), build_tool_span("t", "refund")
    )
    directory = server.workspace.store.path.parent

    add_result = run_command("evidence", "add", "-", cwd=directory, input="Trial ID;Status\n007;FAIL\n")
    assert add_result.returncode == 0, add_result.stderr
    gate_result = run_command("gate", "--format", "json", cwd=directory)
    assert (gate_result.returncode, json.loads(gate_result.stdout)["variants"][0]["completions"]["false"]) == (1, 1)
    assert "False success" in run_command("explain", "007", cwd=directory).stdout
    assert "unclassified" in run_command("effects", "--status", "unknown", cwd=directory).stdout
