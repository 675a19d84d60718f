"""The dialects of the `outcomegate.*` attributes and of OpenTelemetry's GenAI conventions, with deprecated names."""

from outcomegate.semconv import attributes
from outcomegate.semconv.dialects.rules import Dialect, IndexedListRule, JsonListRule, RecordField, ValueRule

DENIAL_MESSAGE = "|".join(
    rf'^(\{{"error": ?)?"?{message}'
    for message in (
        r"User rejected the tool call for `",
        r"Tool execution was not approved\.",
        r"This tool call is rejected\.",
        r"Error: Tool call invocation was rejected by user\.",
        r"The tool call was denied\.",
        r"Tool (call )?execution denied\.",
        r'\{"type": ?"execution-denied"',
        r"tool cancelled by user",
    )
)
"""Matches the fixed messages that frameworks send to the model as the result of a denied tool call."""

TOOL_FINISH_REASON = r"(?i)tool[_-](calls?|use)|function_call"
OPERATION = "gen_ai.operation.name"

DETAILS_EVENT = "gen_ai.client.inference.operation.details"
_EVALUATION_EVENT = "gen_ai.evaluation.result"
_ROLES = {
    **dict.fromkeys(("chat", "generate_content", "text_completion", "embeddings"), "model"),
    **dict.fromkeys(("invoke_agent", "invoke_workflow"), "agent"),
    **dict.fromkeys(("create_agent", "fetch_response"), "ignored"),
    "execute_tool": "tool",
}


def _build_event_name_rule(event_name: str) -> ValueRule:
    return ValueRule(RecordField.NAME, value_map={event_name: event_name})


def _build_usage_keys(*names: str) -> list[str]:
    return [f"gen_ai.usage.{name}" for name in names]


def build_tool_requests_rule(messages: ValueRule) -> JsonListRule:
    """Return a rule for the tool calls in the GenAI messages that `messages` extracts."""
    return JsonListRule(messages, "$[*].parts[*]", "$.id", "$.name", "$.arguments", where=("$.type", "tool_call"))


def build_tool_results_rule(denial_pattern: str) -> JsonListRule:
    """Return a rule for the tool results in `gen_ai.input.messages`. Those matching `denial_pattern` are denials."""
    messages = ValueRule("gen_ai.input.messages", pattern="tool_call_response")
    return JsonListRule(
        messages,
        "$[*].parts[*]",
        id="$.id",
        content="$.response",
        where=("$.type", "tool_call_response"),
        denial_pattern=denial_pattern,
    )


OUTCOMEGATE = Dialect(
    "Outcomegate",
    {
        "trial_id": [attributes.TRIAL_ID],
        "task_id": [attributes.TASK_ID],
        "variant": [attributes.VARIANT],
        "completion": [attributes.COMPLETION],
        "wait_owner": [attributes.WAIT_OWNER],
        "wait_deadline": [attributes.WAIT_DEADLINE],
        "idempotency_key": [attributes.IDEMPOTENCY_KEY],
        "denied": [ValueRule(attributes.TOOL_DECISION, pattern="(?i)^denied$")],
    },
)

GENAI = Dialect(
    "OpenTelemetry GenAI",
    {
        "role": [
            ValueRule(OPERATION, value_map=_ROLES),
            ValueRule("mcp.method.name", value_map={"tools/call": "tool"}),
            ValueRule(RecordField.NAME, value_map={DETAILS_EVENT: "model", "gen_ai.choice": "model"}),
            ValueRule("gen_ai.tool.call.decision.outcome", value_map={"deny": "denial"}),
        ],
        "operation": [OPERATION],
        "agent_name": ["gen_ai.agent.name", "gen_ai.workflow.name"],
        "error": ["error.type"],
        "exception": [ValueRule("exception.type", event="exception"), "exception.type"],
        "interrupted": [ValueRule("gen_ai.tool.call.decision.outcome", pattern="^require_approval$")],
        "conversation_id": ["gen_ai.conversation.id", "session.id"],
        "session_id": ["session.id", "gen_ai.conversation.id"],
        "test_case": ["test.case.name"],
        "agent_version": ["gen_ai.agent.version"],
        "span_service": ["service.name"],
        "span_version": ["service.version"],
        "span_environment": ["deployment.environment.name"],
        "skill": ["gen_ai.skill.name"],
        "provider": ["gen_ai.provider.name", "gen_ai.system"],
        "request_model": ["gen_ai.request.model"],
        "response_model": ["gen_ai.response.model"],
        "response_id": ["gen_ai.response.id"],
        "service_tier": [
            "openai.response.service_tier",
            "anthropic.response.service_tier",
            "gen_ai.openai.response.service_tier",
            "openai.request.service_tier",
            "gen_ai.openai.request.service_tier",
        ],
        "input_tokens": _build_usage_keys("input_tokens", "prompt_tokens"),
        "output_tokens": _build_usage_keys("output_tokens", "completion_tokens"),
        "total_tokens": [*_build_usage_keys("total_tokens"), "llm.usage.total_tokens"],
        "cache_read_tokens": _build_usage_keys("cache_read.input_tokens", "cache_read_input_tokens"),
        "cache_write_tokens": _build_usage_keys(
            "cache_write.input_tokens",
            "cache_creation.input_tokens",
            "cache_write_input_tokens",
            "cache_creation_input_tokens",
        ),
        "cache_write_1h_tokens": ["anthropic.usage.cache_creation.ephemeral_1h_input_tokens"],
        "reasoning_tokens": [
            *_build_usage_keys("reasoning.output_tokens", "reasoning_tokens"),
            "llm.usage.reasoning_tokens",
        ],
        "reported_usd": [
            ValueRule(
                "gen_ai.usage.cost.amount",
                unless=ValueRule(
                    "gen_ai.usage.cost.currency", unless=ValueRule("gen_ai.usage.cost.currency", pattern="(?i)^usd$")
                ),
            ),
            *_build_usage_keys("cost", "cost_usd"),
        ],
        "requests_tool": [ValueRule("gen_ai.response.finish_reasons", pattern=TOOL_FINISH_REASON)],
        "requests": [
            build_tool_requests_rule(ValueRule("gen_ai.output.messages")),
            build_tool_requests_rule(ValueRule("gen_ai.output.messages", event=DETAILS_EVENT)),
            JsonListRule(
                ValueRule(RecordField.BODY, when=_build_event_name_rule("gen_ai.choice")),
                "$.message.tool_calls[*]",
                "$.id",
                "$.function.name",
                "$.function.arguments",
            ),
            IndexedListRule(
                "gen_ai.completion.", r"\d+\.(?:tool_calls\.\d+|function_call)\.", "id", "name", "arguments"
            ),
        ],
        "answers": [
            build_tool_results_rule(DENIAL_MESSAGE),
            IndexedListRule(
                "gen_ai.prompt.", r"\d+\.", id="tool_call_id", content="content", denial_pattern=DENIAL_MESSAGE
            ),
        ],
        "decisions": [
            JsonListRule(
                ValueRule(RecordField.EVENTS, pattern=r"gen_ai\.tool\.call\.decision"),
                "$[*]",
                id='$.attributes."gen_ai.tool.call.id"',
                name='$.attributes."gen_ai.tool.name"',
                content='$.attributes."gen_ai.tool.call.decision.outcome"',
                where=("$.name", "gen_ai.tool.call.decision"),
                denial_pattern="^deny$",
            )
        ],
        "evaluations": [
            JsonListRule(
                ValueRule(RecordField.ATTRIBUTES, when=_build_event_name_rule(_EVALUATION_EVENT)), None, content="$"
            ),
            JsonListRule(
                ValueRule(RecordField.EVENTS, pattern=_EVALUATION_EVENT),
                "$[*]",
                content="$.attributes",
                where=("$.name", _EVALUATION_EVENT),
            ),
        ],
        "tool": [
            "gen_ai.tool.name",
            ValueRule(RecordField.NAME, pattern="^(?:execute_tool|tools/call) (.+)", replacement=r"\1"),
        ],
        "tool_call_id": [
            ValueRule("gen_ai.tool.call.id", unless=ValueRule("gen_ai.tool.call.id", pattern="^<not specified>$"))
        ],
        "arguments": ["gen_ai.tool.call.arguments"],
        "denied": [ValueRule("gen_ai.tool.call.result", pattern=DENIAL_MESSAGE)],
        "hands_off": ["gen_ai.transfer.mode"],
    },
)

DIALECTS = (OUTCOMEGATE, GENAI)
