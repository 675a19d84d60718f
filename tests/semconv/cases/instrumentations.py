"""Cases for the dialects of instrumentation libraries."""

import json

from tests.semconv.cases.builders import (
    ABANDONED,
    BASIC_USAGE,
    CACHED_USAGE,
    CALL_ID,
    DENIAL_MESSAGE,
    DENIED,
    DETAILED_USAGE,
    FUNCTION_CALL,
    ORDER,
    ORDER_JSON,
    REFUND,
    TOOL_REQUEST_MESSAGES,
    UNNAMED,
    build_model_span,
    build_openinference_span,
    build_span,
    prefix_keys,
)
from tests.support.cases import CASE_ID, Case
from tests.support.otlp import build_chat_span, build_tool_span


def build_mlflow_span(kind, name="span", start=0, **attributes):
    raw_attributes = prefix_keys("mlflow", spanType=kind, **attributes)
    return build_span({key: json.dumps(value) for key, value in raw_attributes.items()}, name, start=start)


LANGCHAIN_USAGE = {
    "input_token_details": {
        "cache_read": 600,
        "cache_creation": 0,
        "ephemeral_5m_input_tokens": 200,
        "ephemeral_1h_input_tokens": 100,
    },
    "output_token_details": {"reasoning": 40},
}
LANGCHAIN_TOOL_REQUEST = {"message": {"kwargs": {"tool_calls": [{"id": CALL_ID, "name": "refund", "args": ORDER}]}}}
LANGCHAIN_TOOL_RESULT = {"kwargs": {"type": "tool", "tool_call_id": CALL_ID, "content": DENIAL_MESSAGE}}
LITELLM_USAGE = {
    "cached_tokens": 600,
    "cache_creation_tokens": 300,
    "ephemeral_1h_input_tokens": 7,
    "reasoning_tokens": 40,
}

INSTRUMENTATIONS = {
    "OpenInference: a model call": Case(
        build_openinference_span(
            "LLM",
            prefix_keys("llm.token_count", prompt=1000, completion=100, completion_details__reasoning=40)
            | prefix_keys("llm.token_count.prompt_details", cache_read=600, cache_write=300)
            | prefix_keys(
                "llm", provider="p", system="s", model_name="m", invocation_parameters='{"model": "requested"}'
            ),
        ),
        llm_calls=[DETAILED_USAGE | {"provider": "p", "model": "m", "request_model": "requested"}],
    ),
    "OpenInference: an embedding": Case(
        build_openinference_span(
            "EMBEDDING",
            prefix_keys("llm", token_count__prompt=9, request__model_name="a") | {"embedding.model_name": "m"},
        ),
        llm_calls=[{"input_tokens": 9, "output_tokens": 0, "model": "m", "request_model": "a"}],
    ),
    "OpenInference: an agent": Case(build_openinference_span("AGENT", {}, parent="a", error="x"), trials=[ABANDONED]),
    "OpenInference: a finish reason": Case(
        build_openinference_span("LLM", {"llm.finish_reason": "tool_calls"}), effects=[UNNAMED]
    ),
    "OpenInference: a request and its rejection": Case(
        build_openinference_span(
            "LLM",
            prefix_keys("llm.output_messages.0.message.tool_calls.0.tool_call", id=CALL_ID, function__name="refund"),
        ),
        build_openinference_span(
            "LLM", prefix_keys("llm.input_messages.3.message", tool_call_id=CALL_ID, content=DENIAL_MESSAGE), start=5
        ),
        effects=[DENIED],
    ),
    **{
        f"OpenInference: a tool with {key}": Case(
            build_openinference_span("TOOL", {"tool.name": "refund", "input.value": ORDER_JSON, key: value}),
            tool_calls=[REFUND],
        )
        for key, value in {
            "tool.id": CALL_ID,
            "tool_call.id": CALL_ID,
            "metadata": json.dumps({"lc_tool_call_id": CALL_ID}),
        }.items()
    },
    "OpenInference: a tool with the kind AGENT": Case(
        build_openinference_span(
            "AGENT", {"tool.name": "notify_agent", "input.value": ORDER_JSON}, parent="not yet sent"
        ),
        effects=[{"tool": "notify_agent", "arguments": ORDER}],
        trials=[{"completion": "open"}],
    ),
    "OpenLLMetry: an output item's id is no call id": Case(
        build_chat_span(
            "t",
            attributes={
                "gen_ai.output.messages": json.dumps(json.loads(TOOL_REQUEST_MESSAGES.replace(CALL_ID, "fc_1")))
            },
            scope="opentelemetry.instrumentation.openai.v1",
        ),
        build_tool_span("t", "refund", ORDER, CALL_ID),
        effects=[REFUND | {"attempts": 1}],
    ),
    "OpenInference: hidden inputs are no arguments": Case(
        build_openinference_span("TOOL", {"input.value": "__REDACTED__"}), tool_calls=[{"arguments": None}]
    ),
    "OpenLLMetry: a model call": Case(
        build_span({"llm.request.type": "embedding"}), llm_calls=[{"operation": "embeddings"}]
    ),
    "OpenLLMetry: a tool in its envelope": Case(
        build_span(
            prefix_keys("traceloop", span__kind="tool", entity__name="refund")
            | prefix_keys("traceloop.association.properties", lc_tool_call_id=CALL_ID, thread_id=CASE_ID)
            | {"gen_ai.tool.call.arguments": json.dumps({"inputs": ORDER, "run": 1})},
            scope="opentelemetry.instrumentation.langchain",
        ),
        tool_calls=[REFUND],
        trials=[{"conversation_id": CASE_ID}],
    ),
    "LangSmith: usage": Case(
        build_chat_span(
            "t",
            attributes=prefix_keys(
                "langsmith.metadata", usage_metadata=json.dumps(LANGCHAIN_USAGE), session_id=CASE_ID
            ),
        ),
        llm_calls=[DETAILED_USAGE | {"cache_write_1h_tokens": 100}],
        trials=[{"conversation_id": CASE_ID}],
    ),
    "LangSmith: a request and its rejection": Case(
        build_model_span(
            {"langsmith.span.kind": "llm", "gen_ai.completion": json.dumps({"generations": [[LANGCHAIN_TOOL_REQUEST]]})}
        ),
        build_model_span(
            {"langsmith.span.kind": "llm", "gen_ai.prompt": json.dumps({"messages": [[LANGCHAIN_TOOL_RESULT]]})},
            start=5,
        ),
        effects=[DENIED],
    ),
    "LangSmith: a tool": Case(
        build_tool_span(
            "t",
            "refund",
            None,
            CALL_ID,
            prefix_keys("langsmith", span__kind="tool", metadata__thread_id=CASE_ID) | {"gen_ai.prompt": ORDER_JSON},
        ),
        tool_calls=[REFUND],
        trials=[{"conversation_id": CASE_ID}],
    ),
    "MLflow: a model call": Case(
        build_mlflow_span(
            "CHAT_MODEL",
            llm__model="m",
            llm__provider="p",
            chat__tokenUsage=BASIC_USAGE | {"cache_read_input_tokens": 600, "cache_creation_input_tokens": 300},
        ),
        llm_calls=[CACHED_USAGE | {"model": "m", "provider": "p"}],
    ),
    "MLflow: a request and its rejection": Case(
        build_mlflow_span("LLM", spanOutputs={"choices": [{"message": {"tool_calls": [FUNCTION_CALL]}}]}),
        build_mlflow_span(
            "LLM",
            start=5,
            spanInputs={"messages": [{"role": "tool", "tool_call_id": CALL_ID, "content": DENIAL_MESSAGE}]},
        ),
        effects=[DENIED],
    ),
    "MLflow: a tool": Case(
        build_span(build_mlflow_span("TOOL", spanInputs=ORDER).attributes | {"tool_call_id": f'"{CALL_ID}"'}, "refund"),
        tool_calls=[REFUND],
    ),
    "LiteLLM: usage": Case(
        build_chat_span("t", attributes={"metadata.usage_object": repr(LITELLM_USAGE)}),
        llm_calls=[DETAILED_USAGE | {"cache_write_1h_tokens": 7}],
    ),
    "LiteLLM: calls that overwrite each other": Case(
        build_chat_span("t", id="a", parent=None, start=0, end=9),
        build_span(
            {"llm.openai.choices": repr([{"finish_reason": "tool_calls"}])}, "raw_gen_ai_request", parent="a", start=1
        ),
        build_span({"llm.anthropic.stop_reason": "tool_use"}, "raw_gen_ai_request", parent="a", start=3),
        build_span({"llm.anthropic.stop_reason": "end_turn"}, "raw_gen_ai_request", parent="a", start=5),
        trials=[{"llm_calls": 3, "unpriced_calls": 2, "cost_covered": False}],
        effects=[UNNAMED, UNNAMED],
    ),
    "OpenLIT: Anthropic's input leaves out the cache": Case(
        build_chat_span(
            "t",
            700,
            attributes={"gen_ai.usage.cache_read.input_tokens": 300},
            scope="openlit.instrumentation.anthropic",
        ),
        llm_calls=[BASIC_USAGE],
    ),
    "Anthropic's SDK: a stop reason": Case(
        build_model_span({"anthropic.message.stop_reason": "tool_use"}, scope="com.anthropic.sdk.python"),
        effects=[UNNAMED],
    ),
}
