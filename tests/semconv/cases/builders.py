"""Builders and expected values that the dialect cases have in common."""

import json

from tests.support.cases import CASE_ID
from tests.support.otlp import Span, build_chat_span

CALL_ID, ORDER = f"call-{CASE_ID}", {"order": 1}
ORDER_JSON = json.dumps(ORDER)
OPERATION, DETAILS_EVENT = "gen_ai.operation.name", "gen_ai.client.inference.operation.details"

BASIC_USAGE = {"input_tokens": 1000, "output_tokens": 100}
CACHED_USAGE = BASIC_USAGE | {"cache_read_tokens": 600, "cache_write_tokens": 300}
DETAILED_USAGE = CACHED_USAGE | {"reasoning_tokens": 40}
REFUND = {"tool": "refund", "arguments": ORDER, "tool_call_id": CALL_ID}
UNOBSERVED, DENIED = REFUND | {"reason": "unobserved"}, {"tool": "refund", "status": "denied"}
UNNAMED = {"tool": None, "reason": "unobserved"}
WAITING, ABANDONED = {"completion": "waiting"}, {"completion": "abandoned"}


def build_span(attributes, name="span", **fields):
    return Span("t", name, attributes, **fields)


def build_model_span(attributes, **fields):
    return build_chat_span("t", None, None, None, attributes, **fields)


def prefix_keys(prefix, **attributes):
    """Return `attributes` with `prefix` prepended to each key, and `__` replaced by `.`."""
    return {f"{prefix}.{key.replace('__', '.')}": value for key, value in attributes.items()}


def serialize_messages(*parts):
    return json.dumps([{"role": "assistant", "parts": parts}], separators=(",", ":"))


def build_exception_events(**attributes):
    return [("exception", prefix_keys("exception", **attributes))]


TOOL_REQUEST_MESSAGES = serialize_messages({"type": "tool_call", "id": CALL_ID, "name": "refund", "arguments": ORDER})
TOOL_REQUEST_SPAN = build_chat_span("t", attributes={"gen_ai.output.messages": TOOL_REQUEST_MESSAGES})
FUNCTION_CALL = {"id": CALL_ID, "function": {"name": "refund", "arguments": ORDER_JSON}}
DENIAL_MESSAGE = "User rejected the tool call for `refund` with id 1"


def build_tool_result_span(response, **fields):
    tool_result = {"type": "tool_call_response", "id": CALL_ID, "response": response}
    return build_chat_span(
        "t", 2000, attributes={"gen_ai.input.messages": serialize_messages(tool_result)}, start=5, **fields
    )


def build_openinference_span(kind, attributes, **fields):
    return build_span({"openinference.span.kind": kind} | attributes, **fields)
