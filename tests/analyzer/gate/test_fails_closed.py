"""Stale, misdated, ambiguous or misattributed input never makes the gate pass."""

import random
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.cases import CASE_ID, Case, assert_case, run_cases
from tests.support.harness import CUSTOM_PRICE_POLICY
from tests.support.otlp import (
    EPOCH,
    Span,
    build_agent_span,
    build_chat_span,
    build_tool_span,
    derive_span_id,
    derive_trace_id,
)

POLICY = f'tools = {{ effect = ["refund", "send_email"] }}\n{CUSTOM_PRICE_POLICY}'
TRIAL = {"outcomegate.trial.id": f"trial-{CASE_ID}"}
KEYED = {"order": 1, "idempotency_key": f"key-{CASE_ID}"}
UNSET_TIME = -EPOCH.timestamp()
NEXT_YEAR = (datetime.now(UTC) + timedelta(days=365)).isoformat()


def format_time(seconds):
    return (EPOCH + timedelta(seconds=seconds)).isoformat()


def build_outcome(status, observed_at, verifier="ledger"):
    return {"trial_id": f"trial-{CASE_ID}", "status": status, "observed_at": observed_at, "verifier": verifier}


def build_effect_record(status, seconds, verifier="ledger", **ids):
    record = build_outcome(status, format_time(seconds), verifier) | {"kind": "effect"}
    return record | (ids or {"idempotency_key": f"key-{CASE_ID}"})


RETRIED_REFUND = (
    build_agent_span("t", TRIAL),
    build_tool_span("t", "refund", KEYED),
    build_tool_span("t", "refund", KEYED, start=30),
)
REUSED_CALL_ID = (
    build_agent_span("t", TRIAL),
    *(build_tool_span("t", "refund", {"order": order}, "call_0", id=f"s{order}", start=order) for order in (1, 2, 3)),
)
STALE, UNKNOWN, VERIFIED = {"status": "unknown", "reason": "stale"}, {"status": "unknown"}, {"status": "verified"}
START = [{"start_time": "2026-06-01T00:00:00Z"}]

CASES = {
    "retry makes verified effect stale": Case(*RETRIED_REFUND, build_effect_record("verified", 10), effects=[STALE]),
    "unavailable does not refresh stale effect": Case(
        *RETRIED_REFUND, build_effect_record("verified", 10), build_effect_record("unavailable", 40), effects=[STALE]
    ),
    "new check refreshes stale effect": Case(
        *RETRIED_REFUND, build_effect_record("verified", 10), build_effect_record("verified", 40), effects=[VERIFIED]
    ),
    "failed effect does not go stale": Case(
        *RETRIED_REFUND, build_effect_record("failed", 10), effects=[{"status": "failed"}]
    ),
    "retry makes denial stale": Case(*RETRIED_REFUND, build_effect_record("denied", 10), effects=[STALE]),
    "verifier refreshes stale manual resolution": Case(
        *RETRIED_REFUND,
        *(build_effect_record("verified", 10, "by-hand"), build_effect_record("verified", 40)),
        effects=[VERIFIED],
    ),
    "manual denial does not overrule failed": Case(
        *RETRIED_REFUND,
        *(build_effect_record("failed", 40), build_effect_record("denied", 50, "by-hand")),
        effects=[{"status": "failed"}],
    ),
    "verdict before trial is stale": Case(
        build_agent_span("t", TRIAL),
        build_outcome("verified", format_time(-30 * 86400)),
        trials=[{"outcome": "unavailable"}],
    ),
    "later trace makes outcome stale": Case(
        *(
            build_agent_span("t", TRIAL),
            build_agent_span("u", TRIAL, start=500),
            build_outcome("verified", format_time(100)),
        ),
        trials=[{"outcome": "unavailable"}],
    ),
    "date alone is not stale": Case(
        build_agent_span("t", TRIAL, start=50_000),
        build_outcome("verified", "2026-06-01"),
        trials=[{"outcome": "verified"}],
    ),
    "time without zone is not stale": Case(
        build_agent_span("t", TRIAL), build_outcome("verified", "2026-05-31 16:05:00"), trials=[{"outcome": "verified"}]
    ),
    "time truncated to seconds is not stale": Case(
        build_agent_span("t", TRIAL, start=0.5),
        build_outcome("verified", format_time(0)),
        trials=[{"outcome": "verified"}],
    ),
    "future verified does not outrank failed": Case(
        *(
            build_agent_span("t", TRIAL),
            build_outcome("verified", NEXT_YEAR),
            build_outcome("failed", format_time(100)),
        ),
        trials=[{"outcome": "failed"}],
    ),
    "reused call id verifies no effect": Case(
        *REUSED_CALL_ID, build_effect_record("verified", 40, tool_call_id="call_0"), effects=3 * [UNKNOWN]
    ),
    "span id disambiguates reused call id": Case(
        *REUSED_CALL_ID,
        build_effect_record("verified", 40, tool_call_id="call_0", span_id=derive_span_id("s2")),
        effects=[UNKNOWN, VERIFIED, UNKNOWN],
    ),
    "trace id disambiguates reused call id": Case(
        *(build_agent_span("t", TRIAL), build_tool_span("t", "refund", {"order": 1}, "call_0")),
        *(build_agent_span("u", TRIAL, start=5), build_tool_span("u", "refund", {"order": 2}, "call_0", start=6)),
        build_effect_record("verified", 40, tool_call_id="call_0", trace="u"),
        effects=[UNKNOWN, VERIFIED],
    ),
    "key shared by two tools verifies neither": Case(
        *(
            build_agent_span("t", TRIAL),
            build_tool_span("t", "refund", KEYED),
            build_tool_span("t", "send_email", KEYED, start=5, error="500"),
        ),
        build_effect_record("verified", 40),
        effects=2 * [UNKNOWN],
    ),
    "unlisted tool around another agent is an effect": Case(
        build_tool_span("t", "issue_refund", id="a", end=9),
        build_agent_span("t", {"gen_ai.agent.name": "refund"}, id="b", parent="a", start=4),
        *(build_chat_span("t", parent="b", start=5), build_tool_span("t", "refund", parent="b", start=6)),
        effects=[{"tool": "issue_refund", "reason": "unclassified"}, {"tool": "refund"}],
    ),
    "unset child start does not move trial": Case(
        build_agent_span("t"), build_chat_span("t", start=UNSET_TIME, end=5), trials=START
    ),
    "unset child times do not move trial or effect": Case(
        build_agent_span("t"),
        build_tool_span("t", "refund", start=UNSET_TIME, end=UNSET_TIME),
        trials=START,
        effects=START,
    ),
    "child years before parent does not move trial": Case(
        build_agent_span("t"), build_chat_span("t", start=-3e8), trials=START
    ),
    "undated trace does not move trial": Case(
        build_agent_span("t", TRIAL), build_agent_span("u", TRIAL, start=UNSET_TIME, end=UNSET_TIME), trials=START
    ),
    "undated trial starts at its evidence": Case(
        build_agent_span("t", TRIAL, start=UNSET_TIME, end=UNSET_TIME),
        build_outcome("failed", format_time(0)),
        trials=START,
    ),
    "trace that omits the variant is not mixed": Case(
        build_agent_span("t", TRIAL | {"outcomegate.variant": "fast"}, resource={"service.version": "1.0"}),
        build_agent_span("u", TRIAL, start=100, resource={"service.version": "1.0"}),
        trials=[{"variant": "fast", "incomplete": False}],
    ),
}


@pytest.fixture(scope="module")
def results(module_store):
    module_store.use_policy(POLICY)
    return run_cases(module_store, CASES)


@pytest.mark.parametrize("name", CASES)
def test_case_gives_expected_rows(name, results):
    assert_case(name, CASES, results)


def test_ambiguous_records_are_unmatched(results, module_store):
    unmatched = module_store.query_rows("select tool_call_id, ambiguous from evidence where unmatched order by all")
    assert unmatched == [{"tool_call_id": "call_0", "ambiguous": True}, {"tool_call_id": None, "ambiguous": True}]


def build_run(trace, trial_id, variant, service="shop", start=0):
    resource = {"service.name": service, "service.version": variant, "outcomegate.trial.id": trial_id}
    return [
        build_agent_span(trace, start=start, resource=resource),
        build_chat_span(trace, start=start + 1, resource=resource),
    ]


def test_trial_id_shared_by_variants_is_charged_to_neither(store):
    store.send_records(
        *build_run("a", "case-1", "v1"), *build_run("b", "case-1", "v2", start=100), *build_run("c", "c", "v2")
    )
    store.add_evidence(
        *({"trial_id": "case-1", "status": "failed"}, {"trial_id": "c", "status": "verified"}),
        *({"trial_id": "spanless", "variant": variant, "status": "verified"} for variant in ("v2", "v3")),
    )
    rows = {row.variant: (row.verdict, row.trials, row.incomplete_trials) for row in store.run_gate().variants}
    assert rows == {"v1": ("inconclusive", 0, 1), "v2": ("inconclusive", 1, 2), "v3": ("inconclusive", 0, 1)}
    [candidate] = store.run_gate(variants=["v2"]).variants
    blocking_check = candidate.find_blocking_check()
    assert (blocking_check.name, blocking_check.trials) == ("max_incomplete_trials", ["case-1", "spanless"])
    assert store.run_gate(baseline="v1").verdict == "inconclusive"
    assert store.query_rows("select distinct kind, affects from telemetry_gaps") == [
        {"kind": "mixed_variants", "affects": "identity"}
    ]


def test_trial_with_call_by_gated_service_is_gated(store):
    store.use_policy(f"services.playground.gate = false\n{CUSTOM_PRICE_POLICY}")
    shop = {"service.name": "shop", "service.version": "v1"}
    store.send_records(
        *build_run("a", "shared-id", "p1", "playground"),
        *build_run("b", "shared-id", "v1", start=100),
        Span("c", id="root", end=9, resource={"service.name": "playground", "service.version": "p1"}),
        build_chat_span("c", resource=shop),
    )
    store.add_evidence(
        {"trial_id": "shared-id", "status": "failed"}, {"trace_id": derive_trace_id("c"), "status": "failed"}
    )
    [row] = store.run_gate().variants
    assert (row.service, row.variant, row.verdict, row.completions.false) == ("shop", "v1", "fail", 2)


DEFECTS = ("failed outcome", "failed effect", "unknown effect", "stale effect", "stale outcome", "abandoned")


def generate_service(service, defect):
    """Return the spans and evidence of a valid trial of v1 and a trial of v2 that is valid except for `defect`."""
    spans, evidence = [], []
    for variant, start, trial_defect in (("v1", 0, None), ("v2", 100, defect)):
        trial_id = f"{service}-{variant}"
        root, call = build_run(trial_id, trial_id, variant, service, start)
        spans += [replace(root, error="crash" if trial_defect == "abandoned" else None), call]
        outcome = {"trial_id": trial_id, "verifier": "ledger", "observed_at": format_time(start + 70)}
        if trial_defect != "abandoned":
            evidence.append(outcome | {"status": "verified"})
        if trial_defect == "failed outcome":
            evidence.append(outcome | {"status": "failed", "observed_at": format_time(start + 80)})
        if trial_defect == "stale outcome":
            spans += build_run(f"{trial_id} resumed", trial_id, variant, service, RETRY_START)
        for index, name in enumerate(("refund", "send_email", "refund")):
            ids = {"tool_call_id": f"{trial_id}-call-{index}", "idempotency_key": f"{trial_id}-key-{index}"}
            key = {"outcomegate.effect.idempotency_key": ids["idempotency_key"]}
            span = build_tool_span(trial_id, name, {"n": index}, ids["tool_call_id"], key, start=start + 3 + index)
            spans.append(replace(span, resource=root.resource))
            id_field = "idempotency_key" if index else "tool_call_id"
            record = outcome | {"kind": "effect", "status": "verified", id_field: ids[id_field]}
            effect_defect = trial_defect if index == 1 else None
            if effect_defect != "unknown effect":
                evidence.append(record)
            if effect_defect == "failed effect":
                evidence.append(record | {"status": "failed", "observed_at": format_time(start + 80)})
            if effect_defect == "stale effect":
                spans.append(replace(spans[-1], id="retry", start=RETRY_START))
    return spans, evidence


RETRY_START = (datetime.now(UTC) + timedelta(days=1) - EPOCH).total_seconds()
"""After the receipt of all evidence, as a retry is that follows its verification."""


def replace_ids(spans, evidence, replacements):
    def replace_values(mapping):
        return {key: replacements.get(value, value) for key, value in mapping.items()}

    spans = [replace(s, attributes=replace_values(s.attributes), resource=replace_values(s.resource)) for s in spans]
    return spans, [replace_values(record) for record in evidence]


def perturb_records(service, spans, evidence, generator):
    """Return the data with ids reused across calls, tools or variants, and evidence times moved into the future."""
    trial = f"{service}-v2"
    reuses = [
        {f"{trial}-call-1": f"{trial}-call-0"},
        {f"{trial}-call-{index}": "call_0" for index in range(3)},
        {f"{trial}-key-1": f"{trial}-key-{generator.choice([0, 2])}"},
        {f"{trial}-key-1": f"{service}-v1-key-1"},
        {trial: f"{service}-v1"},
    ]
    for replacements in generator.sample(reuses, generator.randint(0, 2)):
        spans, evidence = replace_ids(spans, evidence, replacements)
    return spans, [record | {"observed_at": NEXT_YEAR} if generator.random() < 0.3 else record for record in evidence]


def test_perturbed_failing_trials_never_pass(store):
    generator = random.Random(14)
    # Unmatched evidence blocks every service of a store, and would hide a false pass of one of them.
    store.use_policy(f'gate.max_unmatched_evidence = "100%"\n{POLICY}')
    spans, evidence = generate_service("control", None)
    for number in range(300):
        service = f"service-{number}"
        service_spans, service_evidence = perturb_records(
            service, *generate_service(service, DEFECTS[number % 6]), generator
        )
        spans += service_spans
        evidence += service_evidence
    generator.shuffle(spans)
    # A future time counts as the time of receipt, so a record that has one and arrives after a `failed` is a new check.
    evidence.sort(key=lambda record: 0 if record["observed_at"] == NEXT_YEAR else generator.random())
    for index in range(3):
        store.add_evidence(*evidence[len(evidence) * index // 3 : len(evidence) * (index + 1) // 3])
        store.send_records(*spans[index::3], *generator.sample(spans, 200))
    store.add_evidence(*(record for record in evidence if record["status"] == "verified"))
    candidates = {row.service: row.verdict for row in store.run_gate(variants=["v2"]).variants}
    assert len(candidates) == 301
    assert [service for service, verdict in candidates.items() if verdict == "pass"] == ["control"]
