"""Cases for the dialects of agent frameworks."""

import json

from tests.semconv.cases.builders import (
    BASIC_USAGE,
    CALL_ID,
    DENIED,
    DETAILED_USAGE,
    DETAILS_EVENT,
    OPERATION,
    ORDER,
    ORDER_JSON,
    REFUND,
    TOOL_REQUEST_SPAN,
    UNNAMED,
    UNOBSERVED,
    WAITING,
    build_exception_events,
    build_model_span,
    build_openinference_span,
    build_span,
    build_tool_result_span,
    prefix_keys,
    serialize_messages,
)
from tests.support.cases import CASE_ID, Case
from tests.support.otlp import build_agent_span, build_chat_span, build_tool_span

PYDANTIC, ADK, STRANDS = "pydantic-ai", "gcp.vertex.agent", "strands.telemetry.tracer"
AGENTS, AGENTS_OPENINFERENCE = (
    "opentelemetry.instrumentation.openai_agents",
    "openinference.instrumentation.openai_agents",
)
PYDANTIC_DENIAL = prefix_keys("gen_ai.tool", name="refund", call__id=CALL_ID) | {"pydantic_ai.approval.approved": False}
STRANDS_TOOL_REQUEST = json.dumps([{"toolUse": {"toolUseId": CALL_ID, "name": "refund", "input": ORDER}}])
STRANDS_TOOL_RESULT = json.dumps(
    [{"toolResult": {"toolUseId": CALL_ID, "content": [{"text": "DENIED: over the limit"}]}}]
)
MICROSOFT_DENIAL = {
    "type": "function_approval_response",
    "approved": False,
    "function_call": {"call_id": CALL_ID, "name": "refund"},
}
VERCEL_TOOL_RESULT = {"type": "tool-result", "toolCallId": CALL_ID, "output": {"type": "execution-denied"}}


def build_vercel_span(operation, start=0, **attributes):
    return build_span(prefix_keys("ai", operationId=f"ai.{operation}", **attributes), scope="ai", start=start)


FRAMEWORKS = {
    "Pydantic AI: only a total": Case(
        build_span(
            prefix_keys("gen_ai.aggregated_usage", input_tokens=1000, output_tokens=100, cache_read__input_tokens=600),
            "agent run",
            scope=PYDANTIC,
        ),
        llm_calls=[BASIC_USAGE | {"cache_read_tokens": 600}],
    ),
    "Pydantic AI: a model call": Case(
        build_chat_span(
            "t",
            model="m",
            attributes={"gen_ai.usage.details.reasoning_tokens": 40, "operation.cost": 0.5},
            scope=PYDANTIC,
        ),
        llm_calls=[{"reasoning_tokens": 40, "cost_usd": 0.5}],
    ),
    "Pydantic AI: an older tool span": Case(
        build_span({"gen_ai.tool.name": "refund", "tool_arguments": ORDER_JSON}, "running tool", scope=PYDANTIC),
        tool_calls=[{"tool": "refund", "arguments": ORDER}],
    ),
    "Pydantic AI: structured output": Case(build_tool_span("t", "final_result", scope=PYDANTIC), effects=[]),
    "Pydantic AI: a deferred result": Case(
        build_agent_span("t", {"final_result": json.dumps({"approvals": [{"tool_call_id": CALL_ID}]})}, scope=PYDANTIC),
        trials=[WAITING],
    ),
    "Pydantic AI: a deferred tool": Case(
        build_agent_span("t"),
        build_tool_span(
            "t", "refund", attributes={"pydantic_ai.tool.deferral.name": "ApprovalRequired"}, scope=PYDANTIC
        ),
        trials=[WAITING],
    ),
    "Pydantic AI: a tool that raises for approval": Case(
        build_agent_span("t"),
        build_tool_span(
            "t", "refund", error="", events=build_exception_events(type="pydantic_ai.ApprovalRequired"), scope=PYDANTIC
        ),
        trials=[WAITING],
    ),
    "Pydantic AI: a denial": Case(
        build_agent_span("t", events=[("pydantic_ai.approval.decision", PYDANTIC_DENIAL)], scope=PYDANTIC),
        effects=[DENIED],
    ),
    **{
        f"LangGraph: an interrupt in {location}": Case(build_agent_span("t", **fields), trials=[WAITING])
        for location, fields in {
            "the error type": {"attributes": {"error.type": "GraphInterrupt"}},
            "the exception": {"events": build_exception_events(type="langgraph.errors.GraphInterrupt")},
            "its message": {
                "events": build_exception_events(type="Exception", message="GraphInterrupt((Interrupt(value=1),))")
            },
            "the status": {"error": "NodeInterrupt()"},
        }.items()
    },
    "OpenAI Agents: a hand-off": Case(
        build_span({OPERATION: "agent_handoff", "gen_ai.handoff.to_agent": "b"}, scope=AGENTS),
        build_openinference_span("TOOL", {}, name="handoff to c", scope=AGENTS_OPENINFERENCE, start=5),
        tool_calls=[{"tool": "transfer_to_b"}, {"tool": "transfer_to_c"}],
        effects=[],
    ),
    "OpenAI Agents: a span without a result requests approval": Case(
        build_agent_span("t"),
        build_tool_span("t", "refund", ORDER, scope=AGENTS),
        trials=[WAITING | {"effects_unknown": 1}],
    ),
    "OpenAI Agents: the approved call follows": Case(
        *(build_agent_span("t"), build_tool_span("t", "refund", ORDER, scope=AGENTS)),
        *(
            build_tool_span("t", "refund", ORDER, None, {"gen_ai.tool.call.result": "ok"}, start=5, scope=AGENTS),
            build_chat_span("t", start=7),
        ),
        trials=[{"completion": "declared", "tool_calls": 1, "effects_unknown": 1}],
    ),
    "OpenAI Agents: the rejection follows": Case(
        *(
            build_openinference_span(
                "TOOL",
                {"tool.name": "refund", "input.value": ORDER_JSON} | result,
                start=start,
                scope=AGENTS_OPENINFERENCE,
            )
            for start, result in ((1, {}), (5, {"output.value": "Tool execution was not approved."}))
        ),
        effects=[DENIED],
    ),
    **{
        f"Google ADK: the output of {name}": Case(
            build_chat_span("t", 1000, output, name, {"gen_ai.usage.reasoning.output_tokens": 40}, scope=ADK),
            llm_calls=[BASIC_USAGE],
        )
        for name, output in (("gemini-2.5-flash", 100), ("openai/gpt-5-mini", 140))
    },
    "Google ADK: parallel calls and a transfer": Case(
        build_span({OPERATION: "execute_tool"}, "execute_tool (merged)", scope=ADK),
        build_tool_span("t", "transfer_to_agent", scope=ADK),
        build_tool_span(
            "t", "refund", None, "<not specified>", {"gcp.vertex.agent.tool_call_args": ORDER_JSON}, scope=ADK
        ),
        effects=[REFUND | {"tool_call_id": None}],
    ),
    "Google ADK: a confirmation and its denial": Case(
        *(
            build_tool_span(
                "t",
                "refund",
                None,
                CALL_ID,
                {"gcp.vertex.agent.tool_response": json.dumps({"error": text})},
                start=start,
                scope=ADK,
            )
            for start, text in ((1, "This tool call requires confirmation."), (5, "This tool call is rejected."))
        ),
        effects=[DENIED],
    ),
    "Strands: a request and its cancellation": Case(
        build_model_span(
            {"gen_ai.provider.name": "strands-agents"},
            events=[("gen_ai.choice", {"message": STRANDS_TOOL_REQUEST})],
            scope=STRANDS,
        ),
        build_span({}, events=[("gen_ai.choice", {"tool.result": STRANDS_TOOL_RESULT})], scope=STRANDS),
        llm_calls=[{"provider": None}],
        effects=[DENIED],
    ),
    "Strands: arguments": Case(
        build_tool_span(
            "t", "refund", None, CALL_ID, events=[("gen_ai.tool.message", {"content": ORDER_JSON})], scope=STRANDS
        ),
        tool_calls=[REFUND],
    ),
    **{
        f"Strands: an interrupt in {event}": Case(
            build_agent_span("t", events=[(event, event_attributes)], scope=STRANDS), trials=[WAITING]
        )
        for event, event_attributes in {
            "gen_ai.choice": {"finish_reason": "interrupt"},
            DETAILS_EVENT: {"gen_ai.output.messages": '[{"finish_reason": "interrupt"}]'},
        }.items()
    },
    "Microsoft Agent Framework: an approval request": Case(
        build_agent_span(
            "t",
            {"gen_ai.output.messages": '[{"parts": [{"type": "function_approval_request"}]}]'},
            scope="agent_framework",
        ),
        trials=[WAITING],
    ),
    "Microsoft Agent Framework: a denial": Case(
        build_agent_span("t", {"gen_ai.input.messages": serialize_messages(MICROSOFT_DENIAL)}, scope="agent_framework"),
        effects=[DENIED],
    ),
    "Vercel AI: a model call": Case(
        build_vercel_span(
            "streamText.doStream",
            model__id="m",
            model__provider="openai.responses",
            response__finishReason="tool-calls",
            usage__inputTokens=1000,
            usage__outputTokens=100,
            usage__inputTokenDetails__cacheReadTokens=600,
            usage__inputTokenDetails__cacheWriteTokens=300,
            usage__outputTokenDetails__reasoningTokens=40,
        ),
        llm_calls=[DETAILED_USAGE | {"model": "m", "provider": "openai"}],
        effects=[UNNAMED],
    ),
    "Vercel AI: older counts": Case(
        build_vercel_span("generateText.doGenerate", usage__promptTokens=1000, usage__completionTokens=100),
        build_vercel_span(
            "generateText.doGenerate",
            3,
            usage__inputTokens=9,
            usage__outputTokens=5,
            usage__cachedInputTokens=6,
            usage__reasoningTokens=4,
        ),
        build_vercel_span("embed.doEmbed", 5, usage__tokens=7),
        llm_calls=[
            BASIC_USAGE,
            {"cache_read_tokens": 6, "reasoning_tokens": 4},
            {"input_tokens": 7, "output_tokens": 0},
        ],
    ),
    "Vercel AI: an agent and a tool": Case(
        build_vercel_span("generateText", telemetry__functionId="a", telemetry__metadata__sessionId=CASE_ID),
        build_vercel_span("toolCall", toolCall__name="refund", toolCall__id=CALL_ID, toolCall__args=ORDER_JSON),
        agent_invocations=[{"agent": "a"}],
        trials=[{"conversation_id": CASE_ID}],
        tool_calls=[REFUND],
    ),
    "Vercel AI: a request and its denial": Case(
        build_vercel_span(
            "generateText.doGenerate", response__toolCalls=json.dumps([{"toolCallId": CALL_ID, "toolName": "refund"}])
        ),
        build_vercel_span(
            "generateText.doGenerate", 5, prompt__messages=json.dumps([{"content": [VERCEL_TOOL_RESULT]}])
        ),
        effects=[DENIED],
    ),
    "Vercel AI: an approval request": Case(
        build_agent_span("t", {"gen_ai.output.messages": serialize_messages({"type": "tool_approval_request"})}),
        trials=[WAITING],
    ),
    "Vercel AI: a denial in a GenAI span": Case(
        TOOL_REQUEST_SPAN, build_tool_result_span({"denied": True}, scope="gen_ai"), effects=[DENIED]
    ),
    "another framework's tool may return a `denied` field": Case(
        TOOL_REQUEST_SPAN, build_tool_result_span({"denied": True}), effects=[UNOBSERVED]
    ),
    "smolagents: arguments and the final answer": Case(
        *(
            build_openinference_span(
                "TOOL",
                {"tool.name": name, "input.value": json.dumps(tool_input)},
                scope="openinference.instrumentation.smolagents",
            )
            for name, tool_input in {
                "a": {"kwargs": ORDER},
                "b": {"args": [1], "kwargs": {}},
                "final_answer": {},
            }.items()
        ),
        effects=[{"tool": "a", "arguments": ORDER}, {"tool": "b", "arguments": [1]}],
    ),
}
