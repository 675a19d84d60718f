"""The rules that select effects from tool calls, group their attempts and determine their status."""

import json

import pytest

from tests.support.cases import CASE_ID, Case, assert_case, run_cases
from tests.support.harness import CUSTOM_PRICE_POLICY
from tests.support.otlp import Span, build_agent_span, build_chat_span, build_tool_span, derive_span_id

POLICY = f"""
tools = {{ read_only = ["lookup_*"], effect = ["refund", "billing_agent"], cost_usd = {{ lookup_web = 0.005 }} }}
{CUSTOM_PRICE_POLICY}
"""
CALL, KEY, ORDER = f"call-{CASE_ID}", f"key-{CASE_ID}", {"order": 1}
KEYED_ORDER = ORDER | {"idempotency_key": KEY}
DENIED = {"outcomegate.tool.decision": "denied"}
TOOL_FINISH_REASON = {"gen_ai.response.finish_reasons": ["tool_calls"]}
MCP = {"mcp.method.name": "tools/call"}


def build_tool_request(*calls, **fields):
    requests = [{"type": "tool_call", "id": call_id, "name": name, "arguments": ORDER} for name, call_id in calls]
    return build_chat_span("t", attributes={"gen_ai.output.messages": json.dumps([{"parts": requests}])}, **fields)


def build_refund(*arguments, **fields):
    return build_tool_span("t", "refund", *arguments, **fields)


def build_effect_record(span=None, **record):
    span_ids = {"trace": "t", "span_id": derive_span_id(span)} if span else {}
    return {"kind": "effect", "status": "verified"} | span_ids | record


def expect_unknown(reason, **columns):
    return {"status": "unknown", "reason": reason} | columns


CASES = {
    "a span with status OK is unknown": Case(build_refund(), effects=[expect_unknown("missing")]),
    "a span that failed is unknown": Case(build_refund(error="500"), effects=[expect_unknown("error")]),
    "a span that timed out is unknown": Case(build_refund(error="ReadTimeout"), effects=[expect_unknown("timeout")]),
    "a tool that the policy does not list is unclassified": Case(
        build_tool_span("t", "other"), effects=[expect_unknown("unclassified")]
    ),
    "a read-only tool is not an effect and may have a cost": Case(
        build_agent_span("t"),
        build_chat_span("t"),
        build_tool_span("t", "lookup_web"),
        build_tool_span("t", "lookup_web", attributes=DENIED, start=5),
        effects=[],
        trials=[{"cost_usd": 0.0028 + 0.005, "tool_calls": 2}],
    ),
    "a denied call has the status denied": Case(build_refund(attributes=DENIED), effects=[{"status": "denied"}]),
    "a denial does not cover a later call with its key": Case(
        build_refund(KEYED_ORDER, attributes=DENIED),
        build_refund(KEYED_ORDER, start=5),
        effects=[{"status": "denied"}, expect_unknown("missing")],
    ),
    "an agent cannot verify itself": Case(
        build_refund(attributes={"outcomegate.effect.status": "verified", "gen_ai.tool.call.result": "ok"}),
        effects=[expect_unknown("missing")],
    ),
    "a sub-agent call is not an effect but its tool calls are": Case(
        build_tool_span("t", "fraud_check", id="a", end=9),
        build_agent_span("t", {"gen_ai.agent.name": "Fraud Check"}, id="b", parent="a", start=4),
        build_refund(parent="b", start=5),
        effects=[{"tool": "refund"}],
    ),
    "a sub-agent that the policy lists is an effect": Case(
        build_tool_span("t", "billing_agent", id="a"),
        build_agent_span("t", id="b", parent="a"),
        effects=[{"tool": "billing_agent"}],
    ),
    "a request to transfer to an agent that then runs is a hand-off": Case(
        *(build_agent_span("t"), build_tool_request(("transfer_to_billing_desk", CALL))),
        build_agent_span("t", {"gen_ai.agent.name": "Billing Desk"}, id="next", start=61),
        effects=[],
    ),
    "a request to transfer to anything else is an effect": Case(
        build_agent_span("t"), build_tool_request(("transfer_to_savings", CALL)), effects=[expect_unknown("unobserved")]
    ),
    "a tool that only calls a model is an effect": Case(
        build_tool_span("t", "write_and_send", id="a"),
        build_chat_span("t", parent="a"),
        effects=[expect_unknown("unclassified")],
    ),
    "retries with one key are one effect": Case(
        *(
            build_refund(KEYED_ORDER, "1", error="timeout"),
            build_refund(KEYED_ORDER, "2", start=5),
            build_effect_record(idempotency_key=KEY),
        ),
        effects=[{"status": "verified", "attempts": 2, "duplicates": 0}],
    ),
    "one key on two tools is two effects": Case(
        build_refund(KEYED_ORDER), build_tool_span("t", "other", KEYED_ORDER), effects=[{}, {}]
    ),
    "the framework's retry under one call id is one effect": Case(
        build_refund(ORDER, CALL, error="timeout"), build_refund(ORDER, CALL, start=5), effects=[{"attempts": 2}]
    ),
    "two finished calls that reuse an id are two effects": Case(
        *(
            build_refund(ORDER, "call_0", id="a"),
            build_refund(ORDER, "call_0", id="b", start=5),
            build_effect_record("a"),
            build_effect_record("b"),
        ),
        trials=[{"effects_verified": 2, "effects_duplicate": 1}],
    ),
    "framework, MCP client and MCP server are one call": Case(
        build_tool_span("t", "shop_refund", ORDER, CALL, id="a"),
        build_tool_span("t", "refund", attributes=MCP, id="b", parent="a", scope="client"),
        build_tool_span("t", "refund", attributes=MCP, id="c", parent="b", scope="server", error="tool_error"),
        build_effect_record("c"),
        tool_calls=[{"tool": "shop_refund", "status": "error"}],
        effects=[{"status": "verified"}],
    ),
    "a different tool inside a tool is a separate call": Case(
        build_tool_span("t", "checkout", id="a"),
        build_refund(parent="a", start=4),
        effects=[{"tool": "checkout"}, {"tool": "refund"}],
    ),
    "sibling spans from two instrumentations are one call": Case(
        build_refund(None, CALL),
        build_refund(ORDER, scope="other"),
        tool_calls=[{"arguments": ORDER, "tool_call_id": CALL}],
    ),
    "parallel calls from one instrumentation stay two": Case(
        build_refund(ORDER), build_refund(ORDER), effects=[{}, {}]
    ),
    "equal verified effects are duplicates, whatever their keys and key order": Case(
        build_refund({"a": 1, "b": {"x": 1, "y": 2}, "idempotency_key": "1"}, id="a"),
        build_refund({"idempotency_key": "2", "b": {"y": 2, "x": 1}, "a": 1}, id="b", start=5),
        *(build_effect_record("a"), build_effect_record("b")),
        effects=[{"duplicates": 0}, {"duplicates": 1}],
    ),
    "10 and 10.0 are equal as numbers but differ inside a string": Case(
        build_refund({"amount": 10, "note": 'a "1"'}, id="a"),
        build_refund({"amount": 10.0, "note": 'a "1"'}, id="b", start=5),
        build_refund({"amount": 10, "note": 'a "1.0"'}, id="c", start=6),
        build_refund({"amount": 10.05, "note": 'a "1"'}, id="d", start=7),
        *map(build_effect_record, "abcd"),
        trials=[{"effects_verified": 4, "effects_duplicate": 1}],
    ),
    "calls without arguments are not duplicates": Case(
        build_refund(id="a"),
        build_refund(id="b", start=5),
        build_effect_record("a"),
        build_effect_record("b"),
        trials=[{"effects_duplicate": 0}],
    ),
    "each match after the first is a duplicate": Case(
        build_refund(id="a"), build_effect_record("a", count=3), effects=[{"status": "verified", "duplicates": 2}]
    ),
    "matches that two calls share count once": Case(
        *(
            build_refund(ORDER, id="a"),
            build_refund(ORDER, id="b", start=5),
            build_effect_record("a", count=2),
            build_effect_record("b", count=2),
        ),
        trials=[{"effects_duplicate": 1}],
    ),
    "a request with no span is unobserved": Case(
        build_tool_request(("refund", CALL)),
        effects=[expect_unknown("unobserved", arguments=ORDER, tool_call_id=CALL)],
        tool_calls=[],
    ),
    "evidence verifies an unobserved call": Case(
        build_tool_request(("refund", CALL)), build_effect_record(tool_call_id=CALL), effects=[{"status": "verified"}]
    ),
    "of two requests, the one with no span is unobserved": Case(
        *(build_tool_request(("refund", "1"), ("refund", "2")), build_refund(ORDER, "2")),
        effects=[expect_unknown("unobserved", tool_call_id="1"), expect_unknown("missing")],
    ),
    "a span without a call id inherits that of its request": Case(
        build_tool_request(("refund", CALL)),
        build_refund(),
        effects=[expect_unknown("missing", tool_call_id=CALL, arguments=ORDER)],
    ),
    "a request recorded twice, once without its id, is one": Case(
        build_tool_request(("refund", None)),
        build_tool_request(("refund", CALL), scope="sdk"),
        build_refund(),
        effects=[expect_unknown("missing")],
    ),
    "a reused id does not hide a request with no span": Case(
        *(build_tool_request(("lookup_order", "call_0")), build_tool_span("t", "lookup_order", ORDER, "call_0")),
        build_tool_request(("refund", "call_0"), start=5),
        effects=[expect_unknown("unobserved", tool="refund")],
    ),
    "without content, the finish reason shows a request": Case(
        build_chat_span("t", attributes=TOOL_FINISH_REASON),
        build_chat_span("t", start=5),
        effects=[expect_unknown("unobserved", tool=None)],
    ),
    "a span matches a request known only by its finish reason": Case(
        build_chat_span("t", attributes=TOOL_FINISH_REASON),
        build_tool_span("t", "lookup_order"),
        build_chat_span("t", start=5),
        effects=[],
    ),
    "a rejection message does not deny a call that has a span": Case(
        *(build_tool_request(("refund", CALL)), build_refund(ORDER, CALL)),
        build_chat_span(
            "t",
            attributes={
                "gen_ai.prompt.0.tool_call_id": CALL,
                "gen_ai.prompt.0.content": "The tool call was denied.",
            },
            start=5,
        ),
        effects=[expect_unknown("missing")],
    ),
    "an approval system can deny a call": Case(
        build_tool_request(("refund", CALL)),
        build_effect_record(tool_call_id=CALL, status="denied"),
        effects=[{"status": "denied"}],
    ),
    "a call id that matches two trials verifies neither": Case(
        *(
            build_refund(ORDER, CALL),
            build_tool_span("u", "refund", ORDER, CALL),
            build_effect_record(tool_call_id=CALL),
        ),
        effects=[expect_unknown("missing"), expect_unknown("missing")],
    ),
    "a key verifies its calls in every trial": Case(
        *(
            build_refund(KEYED_ORDER),
            build_tool_span("u", "refund", KEYED_ORDER),
            build_effect_record(idempotency_key=KEY),
        ),
        effects=[{"status": "verified"}, {"status": "verified"}],
    ),
    "an unavailable verdict leaves the effect unknown": Case(
        build_refund(id="a"), build_effect_record("a", status="unavailable"), effects=[expect_unknown("unavailable")]
    ),
    "arguments that are not JSON are preserved as text": Case(
        Span("t", "execute_tool refund", {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.arguments": "{a"}),
        effects=[{"tool": "refund", "arguments": "{a"}],
    ),
}


@pytest.fixture(scope="module")
def results(module_store):
    module_store.use_policy(POLICY)
    return run_cases(module_store, CASES)


@pytest.mark.parametrize("name", CASES)
def test_effect_case_gives_expected_rows(name, results):
    assert_case(name, CASES, results)


@pytest.mark.parametrize(("status", "unmatched"), [("verified", True), ("failed", False), ("denied", False)])
def test_evidence_for_denied_call_is_unmatched_only_if_verified(store, status, unmatched):
    store.send_records(build_agent_span("t"), build_refund(attributes=DENIED | {"gen_ai.tool.call.id": "call"}))
    store.add_evidence(build_effect_record(tool_call_id="call", status=status))
    assert store.query_rows("select unmatched from evidence") == [{"unmatched": unmatched}]
    assert store.query_rows("select status from effects") == [{"status": "denied"}]
