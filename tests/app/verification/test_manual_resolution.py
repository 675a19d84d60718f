"""Manual resolution of effects and of unmatched evidence."""

import json

import pytest
from typer.testing import CliRunner

from outcomegate.app.cli.main import build_cli
from outcomegate.app.verification.manual_resolution import dismiss_evidence, resolve_effect
from outcomegate.app.verification.runner import run_verifiers
from outcomegate.core.errors import UserError
from tests.support.harness import Harness
from tests.support.otlp import build_agent_span, build_tool_span
from tests.support.target_systems import QUERY, build_verifier_toml

ATTRIBUTION = {"by": "on-call", "why": "seen in the bank's portal"}


@pytest.fixture(scope="module")
def store(server):
    unavailable_verifier = build_verifier_toml(type="sql", url="sqlite:///no-such-ledger.db", query=QUERY)
    store = Harness(server.workspace, '[gate]\nrequire_verifiers = ["ledger"]\n' + unavailable_verifier)
    calls = ("verified", "failed", "denied", "refuted", "shared", "typed")
    store.send_records(
        build_agent_span("t"),
        *(build_tool_span("t", "refund", {"order_id": call}, call) for call in calls),
        build_tool_span("other", "refund", {"order_id": "other"}, "shared"),
    )
    store.add_evidence({"kind": "effect", "tool_call_id": "refuted", "status": "failed", "verifier": "bank"})
    run_verifiers(store.backend, store.policy)
    return store


def invoke_cli(store, *arguments):
    return CliRunner().invoke(
        build_cli(), [*arguments, "--db", str(store.workspace.store.path)], catch_exceptions=False
    )


def test_resolve_effect_applies_while_required_verifier_is_unavailable(store):
    for status in ("verified", "failed", "denied"):
        resolve_effect(store.backend, status, status, **ATTRIBUTION)
    run_verifiers(store.backend, store.policy, recheck=True)
    resolved = store.query_rows("select tool_call_id from effects where status = tool_call_id")
    assert len(resolved) == 3
    details = store.query_rows("select distinct detail from evidence where verifier = 'by-hand' and kind = 'effect'")
    assert details == [{"detail": "on-call: seen in the bank's portal"}]


def test_resolve_command_replaces_earlier_resolution(store):
    for status, *count in (["verified"], ["failed"], ["verified", "--count", "2"]):
        invoke_cli(
            store,
            "effects",
            "resolve",
            "typed",
            "--status",
            status,
            "--by",
            "on-call",
            "--why",
            ATTRIBUTION["why"],
            *count,
        )
    assert store.query_rows("select status, duplicates from effects where tool_call_id = 'typed'") == [
        {"status": "verified", "duplicates": 1}
    ]


@pytest.mark.parametrize(
    ("effect", "changes", "message"),
    [
        ("refuted", {}, "the verifier bank reports this effect as failed"),
        ("shared", {}, "matches 2 effects"),
        ("nothing", {}, "there is no effect 'nothing'"),
        ("verified", {"why": " "}, "--by and --why must not be empty"),
    ],
)
def test_resolve_effect_rejects_overridden_or_invalid_resolution(store, effect, changes, message):
    with pytest.raises(UserError, match=message):
        resolve_effect(store.backend, effect, "verified", **ATTRIBUTION | changes)


def test_dismiss_evidence_removes_records_from_unmatched_list(store):
    store.add_evidence(
        {"kind": "effect", "idempotency_key": "untraced-key", "status": "verified", "verifier": "bank"},
        {"trial_id": "mistyped", "status": "verified"},
    )
    assert "untraced-key" in invoke_cli(store, "effects").stdout.partition("in no trace")[2]
    untraced, mistyped = json.loads(invoke_cli(store, "effects", "unmatched", "--format", "json").stdout)

    dismiss_evidence(store.backend, [untraced["seq"]], **ATTRIBUTION)
    assert store.query_rows("select seq from evidence where unmatched") == [{"seq": mistyped["seq"]}]
    with pytest.raises(UserError, match="no unmatched record"):
        dismiss_evidence(store.backend, [untraced["seq"]], **ATTRIBUTION)
    invoke_cli(store, "effects", "dismiss", "--all", "--by", "on-call", "--why", "a test run")
    assert store.run_gate().unmatched_evidence == 0
