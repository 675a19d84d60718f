"""The `explain` operation and its text output."""

import math
from functools import cache

import pytest

from outcomegate.analyzer.reports import trial_text
from outcomegate.analyzer.reports.explanation import render_explanation
from outcomegate.app.backends.operations.explain import EXPLAIN, ExplainRequest
from outcomegate.core.errors import NotFoundError
from tests.support.harness import CUSTOM_PRICE_POLICY
from tests.support.otlp import (
    Log,
    Span,
    build_agent_span,
    build_chat_span,
    build_tool_span,
    derive_span_id,
    derive_trace_id,
)

POLICY = f"""{CUSTOM_PRICE_POLICY}
[tools]
read_only = ["lookup"]
effect = ["refund"]
cost_usd = {{ lookup = 0.25 }}

[gate]
require_verifiers = ["ledger"]
"""


def build_trial_attributes(name):
    return {"outcomegate.trial.id": name}


def build_verdict(trial, status, hour, **fields):
    return {
        "trial_id": trial,
        "status": status,
        "verifier": "ledger",
        "observed_at": f"2026-06-01T{hour}:00:00",
    } | fields


@pytest.fixture(scope="module")
def explain_trial(module_store):
    """A cached function that returns the explanation for a trial id or trace id."""
    module_store.use_policy(POLICY)
    total = {"gen_ai.usage.input_tokens": 3000, "gen_ai.usage.output_tokens": 200}
    usage = {"model": "example-model", "input_tokens": 500, "output_tokens": 50, "session.id": "session"}
    module_store.send_records(
        build_tool_span("main", "refund", {"order": 1}, "call-2", id="refund", start=9, error="timed out"),
        build_chat_span("main", id="framework", start=1, end=3),
        build_chat_span("main", id="sdk", parent="framework", start=1, end=3, scope="sdk"),
        build_tool_span("main", "lookup", {}, "call-1", id="lookup", start=4, error="not found"),
        build_chat_span("main", 2000, id="second", start=5, end=7),
        build_chat_span("main", 2000, id="again", start=5, end=7, scope="other"),
        build_agent_span("main", build_trial_attributes("main") | total),
        build_agent_span("billed", build_trial_attributes("billed")),
        build_chat_span("billed", model="nobody's-model"),
        build_agent_span("unpriced", build_trial_attributes("unpriced")),
        build_chat_span("unpriced"),
        build_chat_span("unpriced", model="nobody's-model", start=2),
        build_chat_span("unpriced", None, None, start=3),
        build_agent_span("crash", build_trial_attributes("crash"), error="gave up"),
        Span("crash", "parse\x1b[2J", id="parse", parent="root", start=2, error="bad JSON"),
        build_agent_span("retried", build_trial_attributes("retried")),
        build_tool_span("retried", "search"),
        build_tool_span("retried", "pay", {"idempotency_key": "k"}, start=5, error="timed out"),
        build_tool_span("retried", "pay", {"idempotency_key": "k"}, id="retry", start=7),
        build_agent_span("recovered", build_trial_attributes("recovered")),
        build_tool_span("recovered", "lookup", error="not found"),
        Span("cycle", "orphan span", build_trial_attributes("cycle"), parent="never sent"),
        Span("cycle", "span a", id="span a", parent="span b", start=1),
        Span("cycle", "span b", id="span b", parent="span a", start=2),
        Span("batch", "batch", id="batch"),
        build_agent_span("batch", build_trial_attributes("one"), id="one", parent="batch"),
        build_chat_span("batch", id="call of one", parent="one"),
        build_agent_span("batch", build_trial_attributes("two"), id="two", parent="batch"),
        build_agent_span("first half", build_trial_attributes("halves")),
        build_agent_span("second half", build_trial_attributes("halves"), id="later", start=100),
        Log("claude_code.api_request", usage, scope="com.anthropic.claude_code.events"),
    )
    module_store.add_evidence(
        build_verdict("main", "verified", 10),
        build_verdict("main", "failed", 11, detail="wrong amount"),
        build_verdict("main", "unavailable", 12),
        build_verdict("main", "unavailable", 13, kind="effect", tool_call_id="call-2"),
        {"trial_id": "main", "kind": "cost", "item": "sandbox", "amount_usd": 1},
        {"trial_id": "billed", "kind": "cost", "item": "model", "amount_usd": 0.5, "verifier": "invoice"},
        build_verdict("recovered", "verified", 10),
        build_verdict("no spans", "verified", 10, variant="v1"),
    )
    return cache(lambda name: module_store.backend.run_operation(EXPLAIN, ExplainRequest(name=name)))


def test_explain_orders_spans_depth_first_with_exclusion_reasons(explain_trial):
    spans = explain_trial("main").spans
    assert [(span["span_id"], span["depth"], span["repeats"]) for span in spans[:4]] == [
        (derive_span_id("root"), 0, "total"),
        (derive_span_id("framework"), 1, "wrapper"),
        (derive_span_id("sdk"), 2, None),
        (derive_span_id("lookup"), 1, None),
    ]
    assert {span["repeats"] for span in spans[4:6]} == {None, "copy"}
    assert sum(span["input_tokens"] or 0 for span in spans if not span["repeats"]) == 3000
    assert all(span["cost_usd"] is None for span in spans if span["repeats"])


def test_cost_table_rows_sum_to_trial_cost(explain_trial):
    main = explain_trial("main")
    lines = trial_text.build_cost_table(main).rows
    # 1,000 and 2,000 tokens in at $2 a million, 100 out each at $8; one lookup; one bill.
    assert [line[4] for line in lines] == ["$0.00280", "$0.00480", "$0.25", "$1.00"]
    assert math.isclose(main.trial["cost_usd"], 1.2576)
    assert lines[0][5] == "policy: example-model at $2 in, $8 out a million"


def test_cost_table_replaces_model_calls_with_billed_cost(explain_trial):
    call, bill = trial_text.build_cost_table(explain_trial("billed")).rows
    assert call[4:] == ["n/a", "unpriced: no price for this model; replaced by the bill"]
    assert (bill[0], bill[4], trial_text.format_trial_cost(explain_trial("billed").trial)) == (
        "model",
        "$0.50",
        "$0.50",
    )


def test_unpriced_call_is_never_formatted_as_zero(explain_trial):
    unpriced = explain_trial("unpriced")
    assert [trial_text.format_span_cost(span) for span in unpriced.spans] == ["", "$0.00280", "unpriced", "unpriced"]
    assert trial_text.build_cost_table(unpriced).rows[2][2:] == [
        "?/?",
        "",
        "n/a",
        "unpriced: its usage is not reported",
    ]
    assert dict(trial_text.list_trial_properties(unpriced))["Cost"] == "at least $0.00280; 2 unpriced calls"
    assert unpriced.silent_verifiers == ["ledger"]


def test_evidence_history_labels_effective_record(explain_trial):
    main = explain_trial("main")
    outcomes = [record for record in main.evidence if record["kind"] == "outcome"]
    assert [(record["status"], trial_text.describe_evidence_state(record)) for record in outcomes] == [
        ("verified", "superseded"),
        ("failed", "stands"),
        ("unavailable", "gives way"),
    ]
    [effect], [effect_record] = main.effects, [record for record in main.evidence if record["kind"] == "effect"]
    assert (effect["status"], effect_record["effect_id"], main.silent_verifiers) == ("unknown", effect["effect_id"], [])


@pytest.mark.parametrize(
    ("name", "expected_span"), [("main", "refund"), ("crash", "parse"), ("recovered", None), ("retried", "retry")]
)
def test_failing_span_is_most_severe_issue(explain_trial, name, expected_span):
    spans, index = explain_trial(name).spans, explain_trial(name).failing_span
    assert (index and spans[index]["span_id"]) == (expected_span and derive_span_id(expected_span))


def test_explain_lists_orphans_and_cycles_once(explain_trial):
    tree = [(span["name"], span["depth"], span["orphan"]) for span in explain_trial("cycle").spans]
    assert tree == [("orphan span", 0, True), ("span a", 0, True), ("span b", 1, False)]


def test_explain_excludes_no_span_without_model_calls(explain_trial):
    assert [span["repeats"] for span in explain_trial("crash").spans] == [None, None]


def test_explain_selects_only_spans_of_trial_across_traces(explain_trial):
    assert [span["span_id"] for span in explain_trial("one").spans] == [
        derive_span_id("one"),
        derive_span_id("call of one"),
    ]
    assert [span["span_id"] for span in explain_trial(derive_trace_id("second half").upper()).spans] == [
        derive_span_id("root"),
        derive_span_id("later"),
    ]


@pytest.mark.parametrize(
    ("name", "message"), [("it's\0", "no trial"), (derive_trace_id("batch"), "several.*'one', 'two'")]
)
def test_explain_rejects_unknown_or_ambiguous_id(explain_trial, name, message):
    with pytest.raises(NotFoundError, match=message):
        explain_trial(name)


def test_render_explanation_includes_status_and_escapes_control_characters(explain_trial):
    text = render_explanation(explain_trial("main"))
    assert text.startswith("Trial main\nFalse success")
    for expected_text in ("not counted: a duplicate record", "FAILING STEP: unknown effect; timed out", "wrong amount"):
        assert expected_text in text
    assert "parse\\x1b[2J" in render_explanation(explain_trial("crash"))
    assert "unknown; no model call was recorded" in render_explanation(explain_trial("no spans"))
    assert "500/50" in render_explanation(explain_trial("session"))
