"""The dialects of instrumentation libraries, each of which supports many frameworks and provider SDKs."""

from dataclasses import replace

from outcomegate.semconv.dialects.conventions import DENIAL_MESSAGE, TOOL_FINISH_REASON, build_tool_requests_rule
from outcomegate.semconv.dialects.rules import Dialect, IndexedListRule, JsonListRule, RecordField, ValueRule

_OPENINFERENCE_KIND = "openinference.span.kind"
# LangChain's instrumentation assigns the kind AGENT to any tool with "agent" in its name.
_OPENINFERENCE_TOOL = ValueRule(
    _OPENINFERENCE_KIND,
    value_map={"TOOL": "tool", "AGENT": "tool"},
    unless=ValueRule(_OPENINFERENCE_KIND, pattern="^AGENT$", unless=ValueRule("tool.name")),
)
_LANGSMITH_USAGE = "langsmith.metadata.usage_metadata"
_LANGSMITH_MODEL = ValueRule("langsmith.span.kind", pattern="(?i)^llm$")
_MLFLOW_USAGE = "mlflow.chat.tokenUsage"
_MLFLOW_TOOL = ValueRule("mlflow.spanType", pattern="TOOL")
_MLFLOW_MODEL = ValueRule("mlflow.spanType", pattern="CHAT_MODEL|LLM")
_LITELLM_USAGE = "metadata.usage_object"

DIALECTS = (
    Dialect(
        "OpenInference",
        {
            "role": [
                _OPENINFERENCE_TOOL,
                ValueRule(_OPENINFERENCE_KIND, value_map={"LLM": "model", "EMBEDDING": "model", "AGENT": "agent"}),
            ],
            "operation": [
                ValueRule(_OPENINFERENCE_KIND, value_map={"LLM": "chat", "EMBEDDING": "embeddings"}),
                _OPENINFERENCE_KIND,
            ],
            "provider": ["llm.provider", "llm.system"],
            "request_model": ["llm.request.model_name", ValueRule("llm.invocation_parameters", path="$.model")],
            "response_model": ["llm.model_name", "embedding.model_name"],
            "input_tokens": ["llm.token_count.prompt"],
            "output_tokens": ["llm.token_count.completion"],
            "total_tokens": ["llm.token_count.total"],
            "cache_read_tokens": ["llm.token_count.prompt_details.cache_read"],
            "cache_write_tokens": ["llm.token_count.prompt_details.cache_write"],
            "reasoning_tokens": ["llm.token_count.completion_details.reasoning"],
            "reported_usd": ["llm.cost.total"],
            "requests_tool": [ValueRule("llm.finish_reason", pattern=TOOL_FINISH_REASON)],
            "requests": [
                IndexedListRule(
                    "llm.output_messages.",
                    r"\d+\.message\.tool_calls\.\d+\.tool_call\.",
                    id="id",
                    name="function.name",
                    content="function.arguments",
                )
            ],
            "answers": [
                IndexedListRule(
                    "llm.input_messages.",
                    r"\d+\.message\.",
                    id="tool_call_id",
                    content="content",
                    denial_pattern=DENIAL_MESSAGE,
                )
            ],
            "tool": ["tool.name"],
            "tool_call_id": [
                "tool.id",
                "tool_call.id",
                ValueRule("metadata", path="$.lc_tool_call_id", when=_OPENINFERENCE_TOOL),
            ],
            "arguments": [
                ValueRule(
                    "input.value", when=_OPENINFERENCE_TOOL, unless=ValueRule("input.value", pattern="^__REDACTED__$")
                )
            ],
        },
    ),
    Dialect(
        "OpenLLMetry",
        {
            "role": [
                ValueRule("llm.request.type", value_map=dict.fromkeys(("chat", "completion", "embedding"), "model")),
                ValueRule("traceloop.span.kind", value_map={"tool": "tool", "agent": "agent", "workflow": "agent"}),
            ],
            "operation": [ValueRule("llm.request.type", value_map={"embedding": "embeddings"})],
            "conversation_id": ["traceloop.association.properties.thread_id"],
            "tool": ["traceloop.entity.name"],
            "tool_call_id": ["traceloop.association.properties.lc_tool_call_id"],
        },
    ),
    Dialect(
        "OpenLLMetry for LangChain",
        {"arguments": [ValueRule("gen_ai.tool.call.arguments", path="$.inputs")]},
        scope=r"opentelemetry\.instrumentation\.langchain",
    ),
    Dialect(
        "OpenLLMetry for OpenAI",
        # On the Responses API it reports the id of the output item instead of the call id.
        {
            "requests": [
                replace(build_tool_requests_rule(ValueRule("gen_ai.output.messages", pattern='"id": "fc_')), id=None)
            ]
        },
        scope=r"opentelemetry\.instrumentation\.openai\.v1",
    ),
    Dialect(
        "LangSmith",
        {
            "conversation_id": ["langsmith.metadata.thread_id", "langsmith.metadata.session_id"],
            "cache_read_tokens": [ValueRule(_LANGSMITH_USAGE, path="$.input_token_details.cache_read")],
            "cache_write_tokens": [ValueRule(_LANGSMITH_USAGE, path="$.input_token_details.cache_creation")],
            "cache_write_5m_tokens": [
                ValueRule(_LANGSMITH_USAGE, path="$.input_token_details.ephemeral_5m_input_tokens")
            ],
            "cache_write_1h_tokens": [
                ValueRule(_LANGSMITH_USAGE, path="$.input_token_details.ephemeral_1h_input_tokens")
            ],
            "reasoning_tokens": [ValueRule(_LANGSMITH_USAGE, path="$.output_token_details.reasoning")],
            "requests": [
                JsonListRule(
                    ValueRule("gen_ai.completion", when=_LANGSMITH_MODEL),
                    "$.generations[*][*].message.kwargs.tool_calls[*]",
                    id="$.id",
                    name="$.name",
                    content="$.args",
                )
            ],
            "answers": [
                JsonListRule(
                    ValueRule("gen_ai.prompt", when=_LANGSMITH_MODEL),
                    "$.messages[*][*].kwargs",
                    id="$.tool_call_id",
                    content="$.content",
                    where=("$.type", "tool"),
                    denial_pattern=DENIAL_MESSAGE,
                )
            ],
            "arguments": [ValueRule("gen_ai.prompt", when=ValueRule("langsmith.span.kind", pattern="(?i)^tool$"))],
        },
    ),
    Dialect(
        "MLflow",
        {
            "role": [
                ValueRule(
                    "mlflow.spanType",
                    pattern=r"(\w+)",
                    replacement=r"\1",
                    value_map={"CHAT_MODEL": "model", "LLM": "model", "TOOL": "tool", "AGENT": "agent"},
                )
            ],
            "provider": [ValueRule("mlflow.llm.provider", path="$")],
            "request_model": [ValueRule("mlflow.llm.model", path="$")],
            "input_tokens": [ValueRule(_MLFLOW_USAGE, path="$.input_tokens")],
            "output_tokens": [ValueRule(_MLFLOW_USAGE, path="$.output_tokens")],
            "total_tokens": [ValueRule(_MLFLOW_USAGE, path="$.total_tokens")],
            "cache_read_tokens": [ValueRule(_MLFLOW_USAGE, path="$.cache_read_input_tokens")],
            "cache_write_tokens": [ValueRule(_MLFLOW_USAGE, path="$.cache_creation_input_tokens")],
            "requests": [
                JsonListRule(
                    ValueRule("mlflow.spanOutputs", when=_MLFLOW_MODEL),
                    "$.choices[*].message.tool_calls[*]",
                    id="$.id",
                    name="$.function.name",
                    content="$.function.arguments",
                )
            ],
            "answers": [
                JsonListRule(
                    ValueRule("mlflow.spanInputs", when=_MLFLOW_MODEL),
                    "$.messages[*]",
                    id="$.tool_call_id",
                    content="$.content",
                    where=("$.role", "tool"),
                    denial_pattern=DENIAL_MESSAGE,
                )
            ],
            "tool_call_id": [ValueRule("tool_call_id", path="$")],
            "arguments": [ValueRule("mlflow.spanInputs", when=_MLFLOW_TOOL)],
        },
    ),
    Dialect(
        "LiteLLM",
        {
            "role": [ValueRule(RecordField.NAME, value_map={"raw_gen_ai_request": "request"})],
            "cache_read_tokens": [ValueRule(_LITELLM_USAGE, pattern=r"'cached_tokens': (\d+)", replacement=r"\1")],
            "cache_write_tokens": [
                ValueRule(_LITELLM_USAGE, pattern=r"'cache_creation_tokens': (\d+)", replacement=r"\1")
            ],
            "cache_write_1h_tokens": [
                ValueRule(_LITELLM_USAGE, pattern=r"'ephemeral_1h_input_tokens': (\d+)", replacement=r"\1")
            ],
            "reasoning_tokens": [ValueRule(_LITELLM_USAGE, pattern=r"'reasoning_tokens': (\d+)", replacement=r"\1")],
            "reported_usd": ["gen_ai.cost.total_cost"],
            "requests_tool": [
                ValueRule("llm.openai.choices", pattern="'finish_reason': 'tool_calls'"),
                ValueRule("llm.anthropic.stop_reason", pattern=TOOL_FINISH_REASON),
            ],
        },
    ),
    Dialect(
        "OpenLIT for Anthropic",
        {"input_omits_cache": [ValueRule(RecordField.NAME)]},
        scope=r"openlit\.instrumentation\.anthropic",
    ),
    Dialect(
        "Anthropic SDK",
        {
            "authoritative": [ValueRule(RecordField.NAME)],
            "requests_tool": [ValueRule("anthropic.message.stop_reason", pattern=TOOL_FINISH_REASON)],
        },
        scope=r"com\.anthropic\.sdk",
    ),
)
