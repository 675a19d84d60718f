"""Deduplication of model calls, normalization of their token counts, and completeness of their cost."""

import pytest

from tests.support.cases import CASE_ID, Case, assert_case, run_cases
from tests.support.otlp import Log, Span, build_agent_span, build_chat_span, build_tool_span

CACHE_READ, CACHE_WRITE = "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_write.input_tokens"
TOTAL_TOKENS, REASONING_TOKENS = "gen_ai.usage.total_tokens", "gen_ai.usage.reasoning.output_tokens"
DETAILS_EVENT = "gen_ai.client.inference.operation.details"
RESPONSE_ID = {"gen_ai.response.id": f"response-{CASE_ID}"}
UNPRICED = {"input_tokens": None, "cost_usd": None, "cost_source": "unpriced"}


def build_usage(input_tokens, output_tokens=0):
    return {"gen_ai.usage.input_tokens": input_tokens, "gen_ai.usage.output_tokens": output_tokens}


def expect_input_tokens(*counts):
    return [{"input_tokens": count} for count in counts]


def build_sdk_span(*arguments, **fields):
    return build_chat_span(*arguments, **{"scope": "sdk"} | fields)


DEDUPLICATION_CASES = {
    "an agent's total is superseded by its calls": Case(
        *(build_agent_span("t", build_usage(30)), build_chat_span("t", 10), build_chat_span("t", 20, start=5)),
        llm_calls=expect_input_tokens(10, 20),
        trials=[{"input_tokens": 30, "usage_mismatch": False}],
    ),
    "each of many calls under one open model span inherits the model of its wrapper": Case(
        build_chat_span("t", None, None, id="open", end=500),
        *(
            build_chat_span("t", None, None, model=f"model-{n}", id=f"w{n}", parent="open", start=n)
            for n in range(1, 121)
        ),
        *(build_sdk_span("t", n, model=None, parent=f"w{n}", start=n) for n in range(1, 121)),
        llm_calls=[{"input_tokens": n, "model": f"model-{n}"} for n in range(1, 121)],
    ),
    "a total above its calls is flagged": Case(
        build_agent_span("t", build_usage(50)),
        build_chat_span("t", 10),
        trials=[{"input_tokens": 10, "usage_mismatch": True}],
    ),
    "a total counts when nothing below has usage": Case(
        build_agent_span("t", build_usage(30, 5) | {"gen_ai.request.model": "example-model"}),
        build_chat_span("t", None, None),
        trials=[{"input_tokens": 30, "cost_usd": 100e-6, "cost_covered": True}],
    ),
    "a total does not hide a call that lost its usage": Case(
        *(build_agent_span("t", build_usage(10)), build_chat_span("t", 10), build_chat_span("t", None, None, start=5)),
        trials=[{"llm_calls": 2, "unpriced_calls": 1, "cost_covered": False}],
    ),
    "a total counts at any depth": Case(
        build_agent_span("t", build_usage(10)),
        Span("t", id="chain", parent="root"),
        build_chat_span("t", 10, parent="chain"),
        llm_calls=expect_input_tokens(10),
    ),
    "a remote sub-agent's total is added": Case(
        build_agent_span("t", build_usage(10)),
        build_chat_span("t", 10),
        build_agent_span("t", build_usage(7), id="remote", parent="root", start=5, end=6),
        llm_calls=expect_input_tokens(10, 7),
    ),
    "tokens and cost come from the same spans": Case(
        Span("t", attributes=build_usage(100), id="root"),
        build_chat_span("t", 50, 0),
        build_chat_span("t", 100, 0, start=5),
        trials=[{"input_tokens": 150, "cost_usd": 300e-6, "cost_covered": True}],
    ),
    "three nested spans are one call with the innermost's cache count": Case(
        build_chat_span("t", id="a"),
        build_chat_span("t", id="b", parent="a"),
        build_sdk_span("t", attributes={CACHE_READ: 900}, parent="b"),
        llm_calls=[{"input_tokens": 1000, "cache_read_tokens": 900}],
    ),
    "a call inherits the model of its wrapper": Case(
        build_chat_span("t", None, None, id="a"),
        build_sdk_span("t", model=None, parent="a"),
        llm_calls=[{"cost_source": "policy"}],
    ),
    "a wrapper around two calls is not a call": Case(
        *(
            build_chat_span("t", 30, id="a", end=9),
            build_sdk_span("t", 10, parent="a"),
            build_sdk_span("t", 20, parent="a", start=5),
        ),
        llm_calls=expect_input_tokens(10, 20),
    ),
    "a call inside a tool does not duplicate the call that encloses the tool": Case(
        build_chat_span("t", 10, id="a", end=9),
        build_tool_span("t", "ask", id="b", parent="a"),
        build_chat_span("t", 20, parent="b", start=4),
        llm_calls=expect_input_tokens(10, 20),
    ),
    "siblings with one response id are one call": Case(
        build_chat_span("t", 1000, attributes=RESPONSE_ID),
        build_sdk_span("t", 1009, attributes=RESPONSE_ID),
        trials=[{"llm_calls": 1}],
    ),
    "siblings with one count are merged field by field": Case(
        build_chat_span("t", attributes={CACHE_READ: 900}),
        build_sdk_span("t", model="example-model", attributes={REASONING_TOKENS: 40}, start=1.1),
        llm_calls=[{"input_tokens": 1000, "cache_read_tokens": 900, "reasoning_tokens": 40}],
    ),
    "the provider SDK's span takes precedence": Case(
        *(build_chat_span("t", 1000, 230), build_sdk_span("t", 1000, 221, scope="com.anthropic.sdk.python")),
        llm_calls=[{"output_tokens": 221}],
    ),
    "an alias and its snapshot are one model": Case(
        build_chat_span("t", model="openai/gpt-4o"),
        build_sdk_span("t", model="gpt-4o-2024-08-06"),
        llm_calls=expect_input_tokens(1000),
    ),
    "a duplicate at the root of another trace is not a trial": Case(
        *(
            build_agent_span("t"),
            build_chat_span("t"),
            build_sdk_span("orphan", attributes={CACHE_READ: 900}, parent=None),
        ),
        trials=[{"llm_calls": 1, "cache_read_tokens": 900}],
    ),
    "two duplicate root spans are one trial": Case(
        build_chat_span("a", parent=None),
        build_sdk_span("b", parent=None),
        trials=[{"llm_calls": 1, "input_tokens": 1000}],
    ),
    "a log record in the call's span is merged into the call": Case(
        *(build_chat_span("t", id="a"), Log(DETAILS_EVENT, build_usage(1000, 100) | {CACHE_READ: 900}, "t", "a", 2)),
        llm_calls=[{"input_tokens": 1000, "cache_read_tokens": 900, "duration_ms": 1000}],
    ),
    "a log record supplies the usage that its span lacks": Case(
        *(build_chat_span("t", None, None, id="a"), Log(DETAILS_EVENT, build_usage(1000, 100), "t", "a", 2)),
        llm_calls=[{"input_tokens": 1000, "cost_source": "policy"}],
    ),
    "a log record without a trace is merged by response id": Case(
        *(build_agent_span("t"), build_chat_span("t", attributes=RESPONSE_ID)),
        Log(DETAILS_EVENT, build_usage(1000, 100) | RESPONSE_ID | {"gen_ai.request.model": "example-model"}, time=2),
        trials=[{"llm_calls": 1, "input_tokens": 1000}],
    ),
    "a log record does not change the trial's duration": Case(
        build_agent_span("t"), Log("note", {}, "t", "root", 2), trials=[{"duration_ms": 60_000}]
    ),
    "equal parallel calls from one scope stay two": Case(
        build_chat_span("t"), build_chat_span("t"), llm_calls=expect_input_tokens(1000, 1000)
    ),
    "duplicates are paired one to one": Case(
        build_chat_span("t"),
        build_chat_span("t"),
        build_sdk_span("t"),
        build_sdk_span("t"),
        llm_calls=expect_input_tokens(1000, 1000),
    ),
    "a reused response id does not merge calls": Case(
        build_chat_span("t", attributes=RESPONSE_ID),
        build_sdk_span("t", attributes=RESPONSE_ID, start=9),
        llm_calls=expect_input_tokens(1000, 1000),
    ),
    "equal calls at different times stay two": Case(
        build_chat_span("t"), build_sdk_span("t", start=9), llm_calls=expect_input_tokens(1000, 1000)
    ),
    "equal calls to different models stay two": Case(
        build_chat_span("t"), build_sdk_span("t", model="b"), llm_calls=expect_input_tokens(1000, 1000)
    ),
    "equal calls of different processes stay two": Case(
        build_agent_span("t"),
        build_chat_span("t"),
        build_sdk_span("other", parent=None, resource={"service.instance.id": "2"}),
        trials=expect_input_tokens(1000, 1000),
    ),
    "concurrent equal runs remain separate": Case(
        build_agent_span("a"),
        build_chat_span("a"),
        build_sdk_span("a2", parent=None),
        build_agent_span("b"),
        build_chat_span("b"),
        build_sdk_span("b2", parent=None),
        trials=expect_input_tokens(1000, 1000),
    ),
    "a cycle of parents still counts": Case(
        build_chat_span("t", id="a", parent="b"),
        Span("t", id="b", parent="a"),
        trials=[{"llm_calls": 1, "completion": "open"}],
    ),
    "a span that is its own parent still counts": Case(
        build_chat_span("t", id="a", parent="a"), llm_calls=expect_input_tokens(1000)
    ),
}

TOKEN_COUNT_CASES = {
    "cache tokens inside the input are not added": Case(
        build_chat_span("t", 1000, attributes={CACHE_READ: 900, CACHE_WRITE: 50}),
        llm_calls=[{"input_tokens": 1000, "cache_read_tokens": 900, "cache_write_tokens": 50}],
    ),
    "cache tokens above the input are added": Case(
        build_chat_span("t", 5, attributes={CACHE_READ: 900}), llm_calls=expect_input_tokens(905)
    ),
    "cache tokens are added if the total shows that the input excludes them": Case(
        build_chat_span("t", 5000, 100, attributes={CACHE_READ: 1000, TOTAL_TOKENS: 6100}),
        llm_calls=expect_input_tokens(6000),
    ),
    "reasoning tokens are added if the total shows that the output excludes them": Case(
        build_chat_span("t", 1000, 100, attributes={REASONING_TOKENS: 40, TOTAL_TOKENS: 1140}),
        llm_calls=[{"output_tokens": 140}],
    ),
    "reasoning above the output is added": Case(
        build_chat_span("t", 1000, 100, attributes={REASONING_TOKENS: 400}), llm_calls=[{"output_tokens": 500}]
    ),
    "a fully cached call has its cache tokens as input": Case(
        build_chat_span("t", 0, 100, attributes={CACHE_READ: 900}), llm_calls=expect_input_tokens(900)
    ),
    **{
        f"{count!r} is a count": Case(build_chat_span("t", count), llm_calls=expect_input_tokens(12))
        for count in (12, "12", 12.0, " 12 ")
    },
    **{
        f"{count!r} is not a count": Case(build_chat_span("t", count), llm_calls=[UNPRICED])
        for count in ("n/a", -5, "12.7", 12.7, True, float("nan"), float("inf"), [12], 2**63 - 1)
    },
}

COST_COVERAGE_CASES = {
    "a stream without usage is unpriced": Case(
        *(build_agent_span("t"), build_chat_span("t", None, None), build_chat_span("t", 0, 0, start=5)),
        llm_calls=[UNPRICED, UNPRICED],
        trials=[{"cost_usd": None, "cost_covered": False, "calls_without_usage": 2}],
    ),
    "an unknown model leaves a lower bound": Case(
        *(build_agent_span("t"), build_chat_span("t", 500_000, 0), build_chat_span("t", model="my-new-model", start=5)),
        trials=[{"cost_usd": 1, "cost_covered": False, "llm_calls": 2, "unpriced_calls": 1}],
    ),
    "a rejected request has no cost": Case(
        *(build_agent_span("t"), build_chat_span("t", None, None, error="429"), build_chat_span("t", start=5)),
        trials=[{"cost_covered": True}],
    ),
    "a trial with no model call is not covered": Case(
        build_agent_span("t"), trials=[{"cost_usd": None, "cost_covered": False}]
    ),
    "an orphan is counted and its trial stays open": Case(
        build_chat_span("t", parent="never sent"),
        trials=[{"cost_usd": 0.0028, "completion": "open", "cost_covered": False}],
    ),
    "a reported cost covers calls without usage": Case(
        build_agent_span("t"),
        build_chat_span("t", None, None),
        {"trace": "t", "kind": "cost", "item": "model", "amount_usd": 0.4},
        trials=[{"cost_usd": 0.4, "estimated_usd": 0, "cost_covered": True}],
    ),
}

CASES = DEDUPLICATION_CASES | TOKEN_COUNT_CASES | COST_COVERAGE_CASES


@pytest.fixture(scope="module")
def results(module_store):
    return run_cases(module_store, CASES)


@pytest.mark.parametrize("name", CASES)
def test_model_call_case_gives_expected_rows(name, results):
    assert_case(name, CASES, results)
