"""Cases for the `outcomegate.*` attributes and the GenAI conventions."""

import json

from tests.semconv.cases.builders import (
    CALL_ID,
    DENIAL_MESSAGE,
    DENIED,
    DETAILED_USAGE,
    DETAILS_EVENT,
    FUNCTION_CALL,
    OPERATION,
    ORDER,
    ORDER_JSON,
    REFUND,
    TOOL_REQUEST_MESSAGES,
    TOOL_REQUEST_SPAN,
    UNNAMED,
    UNOBSERVED,
    WAITING,
    build_exception_events,
    build_model_span,
    build_span,
    build_tool_result_span,
    prefix_keys,
)
from tests.support.cases import CASE_ID, Case
from tests.support.otlp import Log, build_agent_span, build_chat_span, build_tool_span


def build_decision(outcome):
    return prefix_keys("gen_ai.tool", name="refund", call__id=CALL_ID, call__decision__outcome=outcome)


CONVENTIONS = {
    "Outcomegate attributes": Case(
        build_agent_span(
            "t", prefix_keys("outcomegate", trial__id=CASE_ID, task__id="a", variant="b", completion="waiting")
        ),
        build_tool_span(
            "t", "refund", attributes=prefix_keys("outcomegate", tool__decision="denied", effect__idempotency_key="k")
        ),
        build_span(prefix_keys("outcomegate.wait", owner="me", deadline="2200-01-01T00:00:00Z"), end=61),
        trials=[WAITING | {"trial_id": CASE_ID, "task_id": "a", "variant": "b", "wait_owner": "me"}],
        effects=[DENIED | {"idempotency_key": "k"}],
    ),
    "resource attributes on the agent span": Case(
        build_agent_span("t", {"service.version": "7", "deployment.environment.name": "staging"}),
        trials=[{"variant": "7", "environment": "staging"}],
    ),
    "current names": Case(
        build_agent_span(
            "t",
            prefix_keys("gen_ai", agent__name="a", agent__version="2", conversation__id=CASE_ID)
            | {"test.case.name": "c"},
        ),
        build_chat_span(
            "t",
            attributes=prefix_keys("gen_ai.usage", cache_read__input_tokens=600, cache_write__input_tokens=300)
            | prefix_keys(
                "gen_ai", usage__reasoning__output_tokens=40, provider__name="p", response__model="m", response__id="r"
            ),
        ),
        build_tool_span("t", "refund", ORDER, CALL_ID, {"gen_ai.skill.name": "s", "error.type": "500"}),
        trials=[{"task_id": "c", "variant": "2", "conversation_id": CASE_ID, "skills": ["s"]}],
        llm_calls=[DETAILED_USAGE | {"provider": "p", "model": "m", "response_id": "r"}],
        tool_calls=[REFUND | {"status": "error"}],
        agent_invocations=[{"agent": "a"}],
    ),
    "older names": Case(
        build_span(
            prefix_keys("gen_ai.usage", prompt_tokens=1000, completion_tokens=100, reasoning_tokens=40)
            | prefix_keys("gen_ai.usage", cache_read_input_tokens=600, cache_creation__input_tokens=300)
            | {"gen_ai.system": "p", "session.id": CASE_ID}
        ),
        llm_calls=[DETAILED_USAGE | {"provider": "p"}],
        trials=[{"conversation_id": CASE_ID}],
    ),
    **{
        key: Case(build_chat_span("t", attributes={key: value}), llm_calls=[{column: value}])
        for column, value, keys in [
            (
                "cache_write_tokens",
                300,
                prefix_keys("gen_ai.usage", cache_write_input_tokens=0, cache_creation_input_tokens=0),
            ),
            ("cache_write_1h_tokens", 300, ["anthropic.usage.cache_creation.ephemeral_1h_input_tokens"]),
            ("reasoning_tokens", 40, ["llm.usage.reasoning_tokens"]),
            ("service_tier", "flex", ["anthropic.response.service_tier"]),
            ("service_tier", "flex", ["openai.response.service_tier", "gen_ai.openai.response.service_tier"]),
            ("service_tier", "flex", ["openai.request.service_tier", "gen_ai.openai.request.service_tier"]),
        ]
        for key in keys
    },
    **{
        key: Case(build_model_span({key: 0.5, "gen_ai.usage.cost.currency": "USD"}), llm_calls=[{"cost_usd": 0.5}])
        for key in (
            *("gen_ai.usage.cost.amount", "gen_ai.usage.cost", "gen_ai.usage.cost_usd"),
            *("llm.cost.total", "gen_ai.cost.total_cost"),
        )
    },
    **{
        key: Case(
            build_chat_span("t", 400, attributes={key: 800, "gen_ai.usage.cache_read.input_tokens": 300}),
            llm_calls=[{"input_tokens": 700}],
        )
        for key in ("gen_ai.usage.total_tokens", "llm.usage.total_tokens", "llm.token_count.total")
    },
    "a workflow": Case(
        build_span({OPERATION: "invoke_workflow", "gen_ai.workflow.name": "w"}), agent_invocations=[{"agent": "w"}]
    ),
    "creating an agent is no trial": Case(
        build_span({OPERATION: "create_agent", "gen_ai.request.model": "m"}), trials=[]
    ),
    "fetching a response is no call": Case(
        build_chat_span("t", attributes={OPERATION: "fetch_response"}), llm_calls=[]
    ),
    "an MCP call": Case(
        build_span({"mcp.method.name": "tools/call"}, "tools/call refund"), effects=[{"tool": "refund"}]
    ),
    "a hand-off": Case(build_tool_span("t", "billing", attributes={"gen_ai.transfer.mode": "handoff"}), effects=[]),
    "an exception that indicates a timeout": Case(
        build_model_span({}, error="", events=build_exception_events(type="ReadTimeout")),
        llm_calls=[{"cost_source": "unpriced"}],
    ),
    "a request in the output": Case(TOOL_REQUEST_SPAN, effects=[UNOBSERVED]),
    "a request in the details event": Case(
        build_chat_span("t", events=[(DETAILS_EVENT, {"gen_ai.output.messages": TOOL_REQUEST_MESSAGES})]),
        effects=[UNOBSERVED],
    ),
    "a request in a structured log record": Case(
        build_chat_span("t", id="a"),
        Log(DETAILS_EVENT, {"gen_ai.output.messages": json.loads(TOOL_REQUEST_MESSAGES)}, "t", "a", 2),
        effects=[UNOBSERVED],
    ),
    "a request in a choice event": Case(
        *(
            build_chat_span("t", id="a"),
            Log("gen_ai.choice", {}, "t", "a", 2, {"message": {"tool_calls": [FUNCTION_CALL]}}),
        ),
        effects=[UNOBSERVED],
    ),
    "a request in indexed attributes": Case(
        build_model_span(
            prefix_keys("gen_ai.completion.0.tool_calls.0", id=CALL_ID, name="refund", arguments=ORDER_JSON)
        ),
        effects=[UNOBSERVED],
    ),
    "a finish reason": Case(build_model_span({"gen_ai.response.finish_reasons": ["tool_use"]}), effects=[UNNAMED]),
    **{
        f"the tool result {message}": Case(TOOL_REQUEST_SPAN, build_tool_result_span(message), effects=[DENIED])
        for message in (
            DENIAL_MESSAGE,
            "Tool execution was not approved.",
            {"error": "This tool call is rejected."},
            "Error: Tool call invocation was rejected by user.",
            "The tool call was denied.",
            "Tool execution denied.",
            {"type": "execution-denied"},
            "tool cancelled by user",
        )
    },
    "a tool result that only mentions a denial": Case(
        TOOL_REQUEST_SPAN, build_tool_result_span("Sent: The tool call was denied."), effects=[UNOBSERVED]
    ),
    "a rejection in indexed attributes": Case(
        TOOL_REQUEST_SPAN,
        build_model_span(prefix_keys("gen_ai.prompt.2", tool_call_id=CALL_ID, content=DENIAL_MESSAGE), start=5),
        effects=[DENIED],
    ),
    "a rejection as the result": Case(
        build_tool_span("t", "refund", attributes={"gen_ai.tool.call.result": DENIAL_MESSAGE}), effects=[DENIED]
    ),
    "a decision as a span event": Case(
        TOOL_REQUEST_SPAN,
        build_agent_span("t", events=[("gen_ai.tool.call.decision", build_decision("deny"))]),
        effects=[DENIED],
    ),
    "a decision as a log record": Case(
        TOOL_REQUEST_SPAN, Log("gen_ai.tool.call.decision", build_decision("deny"), "t", "root", 3), effects=[DENIED]
    ),
    "a decision that requests approval": Case(
        build_agent_span("t"),
        Log("gen_ai.tool.call.decision", build_decision("require_approval"), "t", "root", 3),
        trials=[WAITING],
    ),
}
