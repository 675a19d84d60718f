"""The dialects of agent frameworks: their attributes, approval and denial signals, and built-in tools."""

from outcomegate.semconv.dialects.conventions import (
    DENIAL_MESSAGE,
    DETAILS_EVENT,
    OPERATION,
    TOOL_FINISH_REASON,
    build_tool_results_rule,
)
from outcomegate.semconv.dialects.rules import Dialect, JsonListRule, RecordField, ValueRule

_NOT_APPROVED = "^false$"
_GRAPH_INTERRUPT = r"^(langgraph\.errors\.)?(Graph|Node)Interrupt\b"
_HANDOFF = ValueRule(RecordField.NAME, pattern="^handoff to (.+)", replacement=r"transfer_to_\1")
_STRANDS_INTERVENTION = (
    r"^((DENIED|CONFIRMATION_FAILED|GUIDANCE|Manual approval denied): |Tool call cancelled\.|Tool cancelled by hook)"
)
_VERCEL_OPERATION = "ai.operationId"
_VERCEL_ROOT = r"^ai\.(generate|stream)(Text|Object)$"

DIALECTS = (
    Dialect(
        "Pydantic AI",
        {
            "role": [ValueRule(RecordField.NAME, value_map={"agent run": "agent", "running tool": "tool"})],
            "input_tokens": ["gen_ai.aggregated_usage.input_tokens"],
            "output_tokens": ["gen_ai.aggregated_usage.output_tokens"],
            "cache_read_tokens": ["gen_ai.aggregated_usage.cache_read.input_tokens"],
            "reasoning_tokens": ["gen_ai.usage.details.reasoning_tokens"],
            "reported_usd": ["operation.cost"],
            "interrupted": [
                ValueRule("final_result", path="$.approvals[0].tool_call_id"),
                ValueRule("exception.type", event="exception", pattern="ApprovalRequired$"),
            ],
            "awaits_approval": [
                ValueRule("pydantic_ai.tool.deferral.name", pattern="^ApprovalRequired$"),
                ValueRule("exception.type", event="exception", pattern="ApprovalRequired$"),
            ],
            "decisions": [
                JsonListRule(
                    ValueRule(RecordField.EVENTS),
                    "$[*]",
                    id='$.attributes."gen_ai.tool.call.id"',
                    name='$.attributes."gen_ai.tool.name"',
                    content='$.attributes."pydantic_ai.approval.approved"',
                    where=("$.name", "pydantic_ai.approval.decision"),
                    denial_pattern=_NOT_APPROVED,
                )
            ],
            "arguments": ["tool_arguments"],
        },
        scope="pydantic-ai",
        internal_tools=["final_result", "final_result_*"],
    ),
    Dialect(
        "LangGraph",
        {
            "interrupted": [
                ValueRule("error.type", pattern=_GRAPH_INTERRUPT),
                ValueRule("exception.type", event="exception", pattern=_GRAPH_INTERRUPT),
                ValueRule("exception.message", event="exception", pattern=_GRAPH_INTERRUPT),
                ValueRule(RecordField.STATUS_MESSAGE, pattern=_GRAPH_INTERRUPT),
            ]
        },
    ),
    Dialect(
        "OpenAI Agents through OpenInference",
        {
            "tool": [_HANDOFF],
            "hands_off": [_HANDOFF],
            "awaits_approval": [ValueRule("input.value", unless=ValueRule("output.value"))],
            "denied": [ValueRule("output.value", pattern=DENIAL_MESSAGE)],
        },
        scope=r"openinference\.instrumentation\.openai_agents",
    ),
    Dialect(
        "OpenAI Agents",
        {
            "role": [ValueRule(OPERATION, value_map={"agent_handoff": "tool"})],
            "tool": [ValueRule("gen_ai.handoff.to_agent", pattern="(.+)", replacement=r"transfer_to_\1")],
            "hands_off": ["gen_ai.handoff.to_agent"],
            "awaits_approval": [ValueRule("gen_ai.tool.call.arguments", unless=ValueRule("gen_ai.tool.call.result"))],
        },
        scope=r"opentelemetry\.instrumentation\.(genai\.)?openai_agents",
    ),
    Dialect(
        "Google ADK",
        {
            "role": [ValueRule(RecordField.NAME, value_map={"call_llm": "model", "execute_tool (merged)": "step"})],
            # Through LiteLLM the output count already includes reasoning tokens, and ADK adds them again.
            "output_repeats_reasoning": [
                ValueRule(
                    "gen_ai.request.model", unless=ValueRule("gen_ai.request.model", pattern="^(models/|projects/|gem)")
                )
            ],
            "arguments": [
                "gen_ai.tool.call.arguments",
                ValueRule("gcp.vertex.agent.tool_call_args", pattern='^{"'),
            ],
            "awaits_approval": [
                ValueRule(result, pattern='^{"error": "This tool call requires confirmation')
                for result in ("gen_ai.tool.call.result", "gcp.vertex.agent.tool_response")
            ],
            "denied": [ValueRule("gcp.vertex.agent.tool_response", pattern=DENIAL_MESSAGE)],
        },
        scope=r"gcp\.vertex\.agent",
        internal_tools=["transfer_to_agent", "exit_loop", "set_model_response"],
    ),
    Dialect(
        "Strands",
        {
            "provider": [ValueRule(RecordField.NAME, replacement="unknown")],
            "is_cumulative": [ValueRule(RecordField.NAME)],
            "interrupted": [
                ValueRule("finish_reason", event="gen_ai.choice", pattern="^interrupt$"),
                ValueRule(
                    "gen_ai.output.messages",
                    event=DETAILS_EVENT,
                    path="$[0].finish_reason",
                    pattern="^interrupt$",
                ),
            ],
            "requests": [
                JsonListRule(
                    ValueRule("message", event="gen_ai.choice"), "$[*].toolUse", "$.toolUseId", "$.name", "$.input"
                )
            ],
            "answers": [
                JsonListRule(
                    ValueRule("tool.result", event="gen_ai.choice"),
                    "$[*].toolResult",
                    id="$.toolUseId",
                    content="$.content[0].text",
                    denial_pattern=f"{DENIAL_MESSAGE}|{_STRANDS_INTERVENTION}",
                )
            ],
            "arguments": [
                "gen_ai.tool.call.arguments",
                ValueRule("content", event="gen_ai.tool.message"),
            ],
        },
        scope=r"strands\.",
        internal_tools=["handoff_to_agent"],
    ),
    Dialect(
        "Microsoft Agent Framework",
        {
            "interrupted": [ValueRule("gen_ai.output.messages", pattern='"type": "function_approval_request"')],
            "decisions": [
                JsonListRule(
                    ValueRule("gen_ai.input.messages", pattern="function_approval_response"),
                    "$[#-1].parts[*]",
                    id="$.function_call.call_id",
                    name="$.function_call.name",
                    content="$.approved",
                    where=("$.type", "function_approval_response"),
                    denial_pattern=_NOT_APPROVED,
                )
            ],
        },
        scope="agent_framework",
        internal_tools=["handoff_to_*"],
    ),
    Dialect(
        "Vercel AI",
        {
            "role": [
                ValueRule(_VERCEL_OPERATION, pattern=r"\.do(Generate|Stream|Embed)$", replacement="model"),
                ValueRule(_VERCEL_OPERATION, pattern=r"^ai\.toolCall$", replacement="tool"),
                ValueRule(_VERCEL_OPERATION, pattern=_VERCEL_ROOT, replacement="agent"),
            ],
            "operation": [
                ValueRule(_VERCEL_OPERATION, pattern="doEmbed$", replacement="embeddings"),
                _VERCEL_OPERATION,
            ],
            "agent_name": ["ai.telemetry.functionId"],
            "conversation_id": ["ai.telemetry.metadata.sessionId"],
            "interrupted": [ValueRule("gen_ai.output.messages", pattern='"type":"tool_approval_request"')],
            "request_model": ["ai.model.id"],
            "input_tokens": ["ai.usage.inputTokens", "ai.usage.promptTokens", "ai.usage.tokens"],
            "output_tokens": ["ai.usage.outputTokens", "ai.usage.completionTokens"],
            "cache_read_tokens": ["ai.usage.inputTokenDetails.cacheReadTokens", "ai.usage.cachedInputTokens"],
            "cache_write_tokens": ["ai.usage.inputTokenDetails.cacheWriteTokens"],
            "reasoning_tokens": ["ai.usage.outputTokenDetails.reasoningTokens", "ai.usage.reasoningTokens"],
            "requests_tool": [ValueRule("ai.response.finishReason", pattern=TOOL_FINISH_REASON)],
            "requests": [
                JsonListRule(ValueRule("ai.response.toolCalls"), "$[*]", "$.toolCallId", "$.toolName", "$.input")
            ],
            "answers": [
                JsonListRule(
                    ValueRule("ai.prompt.messages", pattern="tool-result"),
                    "$[*].content[*]",
                    id="$.toolCallId",
                    content="$.output",
                    where=("$.type", "tool-result"),
                    denial_pattern=DENIAL_MESSAGE,
                )
            ],
            "tool": ["ai.toolCall.name"],
            "tool_call_id": ["ai.toolCall.id"],
            "arguments": ["ai.toolCall.args"],
        },
    ),
    Dialect("Vercel AI's GenAI spans", {"answers": [build_tool_results_rule(r'^\{"denied":true\b')]}, scope="gen_ai$"),
    Dialect(
        "Vercel AI before its GenAI spans",
        {"provider": [ValueRule("ai.model.provider", pattern=r"^([^.]+)", replacement=r"\1")]},
        scope="ai$",
    ),
    Dialect(
        "smolagents",
        {
            "arguments": [
                ValueRule("input.value", path="$.kwargs", pattern='^{"'),
                ValueRule("input.value", path="$.args"),
            ]
        },
        scope=r"openinference\.instrumentation\.smolagents",
        internal_tools=["final_answer"],
    ),
)
