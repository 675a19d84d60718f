"""Compares results on telemetry captured from real frameworks with the billed usage and the executed tools."""

import json
from collections import defaultdict
from dataclasses import dataclass

import pytest

from outcomegate.collector.importers.otlp_files import read_requests
from outcomegate.collector.otlp.signals import TRACES
from tests.support.harness import PUBLIC_DATA, requires_public_data

pytestmark = requires_public_data

CAPTURE_DIRECTORY = PUBLIC_DATA / "frameworks"
NAMES = sorted(str(path.parent.relative_to(CAPTURE_DIRECTORY)) for path in CAPTURE_DIRECTORY.glob("*/*/expected.json"))
TOKENS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens"]
VIEWS = ["trials", "llm_calls", "tool_calls", "effects"]
POLICY = '[tools]\nread_only = ["lookup_order"]'
SHARED_CONVERSATION = b"conv-7f3a"

UNDETECTABLE_LOSS = {"openai-agents-openinference/denied"}
UNDETECTABLE_DENIAL = {
    "google-adk/denied": "without content, a denial is indistinguishable from a tool error",
    "openai-agents-openinference/denied": "the resumed run exports nothing",
    "strands/denied": "the denial message is application-specific",
}
UNDECLARED_COMPLETIONS = {"google-adk/crash": "abandoned", "openai-agents-openinference/denied": "waiting"}


@dataclass
class Capture:
    name: str
    expected: dict
    trials: list[dict]
    llm_calls: list[dict]
    tool_calls: list[dict]
    effects: list[dict]

    def filter_recoverable(self, *metrics):
        return [metric for metric in metrics if self.expected["recoverable"][metric]]


@pytest.fixture(scope="module")
def captures(module_store):
    """Ingest all captures into one store, which also checks that no run is merged with another."""
    module_store.use_policy(POLICY)
    requests = [
        (name, signal, payload.replace(SHARED_CONVERSATION, b"conv-%04d" % index))
        for index, name in enumerate(NAMES)
        for path in sorted((CAPTURE_DIRECTORY / name).glob("*-[0-9]*"))
        for signal, payload in read_requests(path)
    ]
    module_store.backend.ingest_requests(request[1:] for request in requests)
    by_trace = {
        span.trace_id.hex(): name
        for name, signal, payload in requests
        if signal is TRACES
        for resource in signal.parse(payload).resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    }
    by_trial = {link["trial_id"]: by_trace[link["trace_id"]] for link in module_store.query_rows("from trial_traces")}
    rows = defaultdict(list)
    for view in VIEWS:
        for row in module_store.query_rows(f"from {view} order by start_time"):
            rows[by_trial[row["trial_id"]], view].append(row)
    return {
        name: Capture(
            name, json.loads((CAPTURE_DIRECTORY / name / "expected.json").read_text()), *(rows[name, v] for v in VIEWS)
        )
        for name in NAMES
    }


@pytest.fixture(params=NAMES)
def capture(captures, request):
    return captures[request.param]


def test_capture_yields_one_trial_with_expected_completion(capture):
    # Calls without a parent span or a conversation id cannot be correlated.
    trials = capture.expected["llm_calls"] if capture.name.endswith("/noparent") else 1
    assert [trial["completion"] for trial in capture.trials] == trials * [
        UNDECLARED_COMPLETIONS.get(capture.name, "declared")
    ]


def test_call_and_token_counts_match_billed_usage(capture):
    metrics = capture.filter_recoverable("llm_calls", *TOKENS)
    from_trials = {metric: sum(trial[metric] or 0 for trial in capture.trials) for metric in metrics}
    from_calls = {
        metric: sum(call.get(metric, 1) or 0 for call in capture.llm_calls if call["cost_source"] != "free")
        for metric in metrics
    }
    assert from_trials == from_calls == {metric: capture.expected[metric] for metric in metrics}


def test_llm_calls_have_expected_model_and_provider(capture):
    expected = capture.expected
    names = {"model": {expected["model"], expected["response_model"]}, "provider": {expected["provider"]}}
    for metric in capture.filter_recoverable("model", "provider"):
        assert {call[metric] for call in capture.llm_calls} <= names[metric]


def test_tool_calls_match_executed_calls(capture):
    expected_calls = capture.expected["tool_calls"]
    if capture.filter_recoverable("tool_calls"):
        actual = [(call["tool"], call["status"]) for call in capture.tool_calls]
        assert actual == [(call["name"], call["status"]) for call in expected_calls]
    if capture.filter_recoverable("tool_arguments"):
        actual = [call["arguments"] for call in capture.tool_calls if call["tool"] == "issue_refund"]
        assert actual == [call["arguments"] for call in expected_calls if call["name"] == "issue_refund"]


def test_refund_effect_is_unknown_unless_denied(capture):
    was_denied = any(call["status"] == "denied" for call in capture.expected["tool_calls"])
    status = "denied" if was_denied and capture.name not in UNDETECTABLE_DENIAL else "unknown"
    named_effects = [(effect["tool"], effect["status"]) for effect in capture.effects if effect["tool"]]
    if named_effects:
        assert named_effects == [("issue_refund", status)]
        assert len(capture.effects) == 1 or capture.name in ("litellm-otel/happy", "litellm-otel/anthropic")
    else:  # Without content, the lookup is indistinguishable from the refund.
        assert [(effect["status"], effect["reason"]) for effect in capture.effects] == 2 * [(status, "unobserved")]


def test_cost_is_covered_only_with_complete_usage(capture):
    has_complete_usage = (
        len(capture.filter_recoverable("input_tokens", "output_tokens")) == 2 or capture.name in UNDETECTABLE_LOSS
    )
    assert {trial["cost_covered"] for trial in capture.trials} == {has_complete_usage}
