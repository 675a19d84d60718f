"""Telemetry that was lost or not understood is a gap, and complete telemetry has none."""

import json
import random

import pytest
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

from outcomegate.collector.otlp.signals import TRACES
from tests.support.cases import Case, assert_case, run_cases
from tests.support.harness import CUSTOM_PRICE_POLICY
from tests.support.otlp import Span, build_agent_span, build_chat_span, build_tool_span, build_trace_request

POLICY = f'tools = {{ read_only = ["lookup"], effect = ["refund"] }}\n{CUSTOM_PRICE_POLICY}'
AGENT, CHAT = build_agent_span("t"), build_chat_span("t", id="chat")
HTTP = {"http.request.method": "POST"}
REQUEST = json.dumps([{"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "refund"}]}])
COMPLETE = {"telemetry_gaps": [], "trials": [{"cost_covered": True, "incomplete": False}]}


def expect_gap(kind, affects, **columns):
    trial = {"cost_covered": affects != "cost", "incomplete": affects in ("effects", "identity")}
    return {"telemetry_gaps": [{"kind": kind, "affects": affects} | columns], "trials": [trial]}


def build_child(attributes, **fields):
    return Span("t", attributes=attributes, **{"parent": "root", "start": 10} | fields)


CASES = {
    "complete trace": Case(AGENT, CHAT, build_tool_span("t", "refund", {"order": 1}), **COMPLETE),
    "application attributes": Case(
        AGENT,
        build_chat_span("t", attributes={"cart.total_cost": 12.5, "gen_ai.request.max_tokens": 4096}),
        build_child({"cart.total_cost": 12.5, "system.cpu.usage": 0.5, "code.function.name": "checkout"}),
        **COMPLETE,
    ),
    "agent total above its calls": Case(
        build_agent_span("t", {"gen_ai.usage.input_tokens": 900_000, "gen_ai.usage.output_tokens": 1000}),
        CHAT,
        **expect_gap("usage_mismatch", "cost"),
    ),
    "agent total equal to its calls": Case(
        build_agent_span("t", {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}), CHAT, **COMPLETE
    ),
    "usage of an unknown library": Case(
        *(AGENT, CHAT, build_child({"acme.usage.prompt_tokens": 1000}, scope="acme")),
        **expect_gap("unread_usage", "cost", attribute="acme.usage.prompt_tokens", scope_name="acme"),
    ),
    "unknown library that wraps a counted call": Case(
        AGENT,
        build_child({"acme.usage.prompt_tokens": 1000}, id="wrapper", start=0.5, end=3),
        build_chat_span("t", parent="wrapper"),
        **COMPLETE,
    ),
    "unknown count on a call": Case(
        AGENT, build_chat_span("t", attributes={"acme.cached_tokens": 640}), **expect_gap("unread_usage", "cost")
    ),
    "unknown name for a known count": Case(
        AGENT, build_chat_span("t", attributes={"acme.promptTokens": 1000, "acme.audio_tokens": 0}), **COMPLETE
    ),
    "unknown usage alone makes a trial": Case(
        Span("t", attributes={"acme.usage.prompt_tokens": 5}), **expect_gap("unread_usage", "cost")
    ),
    "unknown operation": Case(
        *(AGENT, CHAT, build_child({"gen_ai.operation.name": "divine", "gen_ai.request.model": "example-model"})),
        **expect_gap("unknown_operation", "cost"),
    ),
    "call without usage": Case(AGENT, build_chat_span("t", None, None), **expect_gap("missing_usage", "cost")),
    "tool inside a call that requested none": Case(
        *(AGENT, CHAT, build_tool_span("t", "lookup", parent="chat", start=1.2, end=1.4)),
        **expect_gap("multiple_requests", "cost"),
    ),
    "missing parent": Case(AGENT, CHAT, build_child(HTTP, parent="lost"), **expect_gap("missing_parent", "effects")),
    "missing parent in an open trace": Case(CHAT, build_child(HTTP, parent="running"), telemetry_gaps=[]),
    "caller that does not export": Case(build_agent_span("t", parent="upstream"), CHAT, **COMPLETE),
    "dropped attributes of a model call": Case(
        AGENT, build_chat_span("t", dropped_attributes=18), **expect_gap("dropped_attributes", "effects")
    ),
    "dropped attributes of a read-only call and a request": Case(
        *(AGENT, CHAT, build_tool_span("t", "lookup", dropped_attributes=2), build_child(HTTP, dropped_attributes=2)),
        **COMPLETE,
    ),
    "truncated output": Case(
        AGENT,
        build_chat_span("t", attributes={"gen_ai.output.messages": REQUEST[:-12]}),
        effects=[{"status": "unknown", "reason": "unobserved"}],
        **expect_gap("truncated_content", "effects", attribute="gen_ai.output.messages"),
    ),
    "truncated arguments": Case(
        *(AGENT, CHAT, build_tool_span("t", "refund", attributes={"gen_ai.tool.call.arguments": '{"order": 1, "no'})),
        **expect_gap("truncated_content", "effects", attribute="gen_ai.tool.call.arguments"),
    ),
    "arguments that are not JSON": Case(
        *(AGENT, CHAT, build_tool_span("t", "refund", attributes={"gen_ai.tool.call.arguments": "{'order': 1}"})),
        **COMPLETE,
    ),
    "tool of an unknown library": Case(
        *(AGENT, CHAT, build_child({"acme.tool.name": "refund"})),
        **expect_gap("unread_tool", "effects", attribute="acme.tool.name"),
    ),
    "sampling threshold": Case(
        build_agent_span("t", trace_state="ot=th:e666"), CHAT, **expect_gap("sampled_traces", "identity")
    ),
    "zero sampling threshold": Case(build_agent_span("t", trace_state="ot=th:0"), CHAT, **COMPLETE),
    "no cache counts": Case(
        AGENT, build_chat_span("t", 5000, model="gpt-4o"), **expect_gap("missing_cache_counts", "precision")
    ),
    "zero cache counts": Case(
        AGENT,
        build_chat_span("t", 5000, model="gpt-4o", attributes={"gen_ai.usage.cache_read.input_tokens": 0}),
        **COMPLETE,
    ),
}


@pytest.fixture(scope="module")
def results(module_store):
    module_store.use_policy(POLICY)
    return run_cases(module_store, CASES)


@pytest.mark.parametrize("name", CASES)
def test_case_has_expected_gaps(name, results):
    assert_case(name, CASES, results)


def test_trace_ids_of_ratio_sampler_make_trials_incomplete_unless_accepted(store):
    generator = random.Random(16)
    requests = []
    for service, ratio in (("sampled", 0.1), ("whole", 1)):
        sampler, trace_ids = TraceIdRatioBased(ratio), iter(lambda: generator.getrandbits(128), None)
        request = build_trace_request(build_agent_span("t", resource={"service.name": service}) for _ in range(20))
        for resource_spans in request.resource_spans:
            trace_id = next(id for id in trace_ids if sampler.should_sample(None, id, "").decision.is_sampled())
            resource_spans.scope_spans[0].spans[0].trace_id = trace_id.to_bytes(16)
        requests.append((TRACES, request.SerializeToString()))
    store.backend.ingest_requests(requests)
    assert {row.service: row.incomplete_trials for row in store.run_gate().variants} == {"sampled": 20, "whole": 0}
    store.use_policy('trials.accept_gaps = ["sampled_traces"]')
    assert [row.incomplete_trials for row in store.run_gate().variants] == [0, 0]
    assert store.query_rows("select distinct kind, accepted from telemetry_gaps") == [
        {"kind": "sampled_traces", "accepted": True}
    ]
