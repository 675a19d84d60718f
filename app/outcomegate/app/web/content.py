"""Reads a span's content for display: its messages as a conversation, and other values as indented JSON."""

import re
from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

import orjson

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.queries.explanation import Row
from outcomegate.analyzer.reports.report_text import Properties
from outcomegate.core.errors import NotFoundError

MAX_TEXT_LENGTH = 20_000
_MAX_LOG_RECORDS = 200

# The attributes that contain a conversation or a tool's input or output, by the role to use if the value has none.
_KEYS_BY_ROLE = {
    "system": "gen_ai.system_instructions",
    "input": "gen_ai.input.messages gen_ai.prompt ai.prompt.messages mlflow.spanInputs gcp.vertex.agent.llm_request",
    "arguments": "gen_ai.tool.call.arguments gen_ai.tool.args ai.toolCall.args gcp.vertex.agent.tool_call_args",
    "output": "gen_ai.output.messages gen_ai.completion ai.response.text mlflow.spanOutputs",
    "response": "gcp.vertex.agent.llm_response",
    "result": "gen_ai.tool.call.result ai.toolCall.result gcp.vertex.agent.tool_response",
}
_ROLES_BY_KEY = {key: role for role, keys in _KEYS_BY_ROLE.items() for key in keys.split()}
_MESSAGE_EVENT_PATTERN = re.compile(r"gen_ai\.(?:(system|user|assistant|tool)\.message|choice)")
_FALLBACK_ROLES_BY_KEY = {"input.value": "input", "output.value": "output"}
_INDEXED_KEY_PATTERN = re.compile(
    r"(?:llm\.(input|output)_messages|gen_ai\.(prompt|completion))\.(\d{1,9})\.(?:message\.)?(.+)"
)
_INDEXED_TEXT_PATTERN = re.compile(r"content|contents\.\d+\.message_content\.text")
_INDEXED_CALL_PATTERN = re.compile(r"(?:tool_calls\.\d+|function_call)\.(?:tool_call\.function\.)?(name|arguments)")


class Message(NamedTuple):
    """One message of a conversation."""

    role: str
    parts: Properties
    """A caption and a text for each content part. A text part has an empty caption."""


class SpanContent(NamedTuple):
    """A span with its messages, and its remaining attributes, events and resource as text."""

    span: Row
    messages: list[Message]
    attributes: Properties
    events: list[tuple[str, Properties]]
    resource: Properties


def read_span(session: Session, seq: int, span_id: str) -> SpanContent:
    """Return the content of the span at `seq` with `span_id`. Its log records are included as events."""
    rows = session.fetch_rows(f"from spans where seq = {seq} and span_id = $id", {"id": span_id})
    if not rows:
        raise NotFoundError(f"there is no span with the seq {seq} and the id {span_id!r}; it may have been pruned")
    span = rows[0]
    logs = session.fetch_rows(
        f"from logs where trace_id = $trace and span_id = $id order by time, seq limit {_MAX_LOG_RECORDS}",
        {"trace": span["trace_id"], "id": span_id},
    )
    attributes = _decode_json(span["attributes"])
    events = [(event.get("name", ""), event.get("attributes") or {}) for event in _decode_json(span["events"])]
    events += [(log["event_name"] or "log", {"body": log["body"]} | _decode_json(log["attributes"])) for log in logs]
    messages = _pop_messages(attributes)
    messages = messages or [message for name, fields in events for message in _parse_event_messages(name, fields)]
    event_properties = [(name, list_properties(fields)) for name, fields in events]
    return SpanContent(span, messages, list_properties(attributes), event_properties, list_properties(span["resource"]))


def list_properties(value: Any) -> Properties:
    """Return the non-null entries of the JSON object `value` as text. Any other value is a single entry."""
    value = _decode_json(value)
    entries = value.items() if isinstance(value, dict) else [("value", value)]
    return [(name, format_content(entry)) for name, entry in entries if entry is not None]


def _pop_messages(attributes: dict[str, Any]) -> list[Message]:
    """Return the messages in `attributes`, removing each attribute that they represent completely."""
    indexed_messages = [] if "gen_ai.input.messages" in attributes else _pop_indexed_messages(attributes)
    roles = _ROLES_BY_KEY if indexed_messages or attributes.keys() & _ROLES_BY_KEY else _FALLBACK_ROLES_BY_KEY
    messages = indexed_messages
    for key, role in roles.items():
        if key in attributes:
            messages += _parse_messages(role, value := _decode_json(attributes[key]))
            if not isinstance(value, dict) or role in ("arguments", "result"):
                del attributes[key]
    return messages


def _parse_event_messages(name: str, fields: dict[str, Any]) -> list[Message]:
    """Return the messages of an event. Older conventions emit one event or log record for each message."""
    if not (match := _MESSAGE_EVENT_PATTERN.fullmatch(name)):
        return _pop_messages(fields)
    payload = body if isinstance(body := _decode_json(fields.get("body")), dict) else fields
    raw_message = _decode_json(payload.get("message", payload))
    parts = _parse_message_parts(raw_message) if isinstance(raw_message, dict) else _parse_parts(raw_message)
    return [Message(match[1] or "assistant", parts)] if parts else []


def _parse_messages(role: str, value: Any) -> list[Message]:
    """Return the messages in `value`. Any other non-empty value becomes one message with `role`."""
    match value:
        case (
            {"messages": raw_messages}
            | {"contents": raw_messages}
            | {"choices": [{"message": raw_messages}]}
            | {"content": raw_messages}
        ):
            raw_messages = raw_messages if isinstance(raw_messages, list) else [raw_messages]
        case raw_messages:
            pass
    is_conversation = isinstance(raw_messages, list) and all(
        isinstance(raw_message, dict) and "role" in raw_message for raw_message in raw_messages
    )
    if is_conversation and raw_messages and role not in ("arguments", "result"):
        return [Message(str(raw_message["role"]), _parse_message_parts(raw_message)) for raw_message in raw_messages]
    if value == {}:
        return []
    return [Message(role, _parse_parts(value) if role == "system" else [("", format_content(value))])]


def _parse_message_parts(raw_message: dict[str, Any]) -> Properties:
    return [
        part
        for key in ("parts", "content", "tool_calls")
        if raw_message.get(key)
        for part in _parse_parts(raw_message[key])
    ]


def _parse_parts(value: Any) -> Properties:
    decoded = _decode_json(value)
    return [_parse_part(part) for part in (decoded if isinstance(decoded, list) else [decoded])]


def _parse_part(part: Any) -> tuple[str, str]:
    match part:
        case {"type": "text", "content": text} | {"text": str(text)}:
            return "", format_content(text)
        case {"name": name, "arguments": arguments} | {"function": {"name": name, "arguments": arguments}}:
            return f"calls {name}", format_content(arguments)
        case {"function_call": {"name": name, "args": arguments}} | {"toolUse": {"name": name, "input": arguments}}:
            return f"calls {name}", format_content(arguments)
        case {"type": "tool_call_response", "response": result} | {"type": "tool_call_response", "result": result}:
            return "tool result", format_content(result)
        case {"type": str(kind), "content": content}:
            return kind, format_content(content)
    return "", format_content(part)


def _pop_indexed_messages(attributes: dict[str, Any]) -> list[Message]:
    """Remove from `attributes` and return the messages in keys such as `llm.input_messages.0.message.role`."""
    keys_by_message: dict[tuple[bool, int], dict[str, str]] = defaultdict(dict)
    for key in attributes:
        if match := _INDEXED_KEY_PATTERN.fullmatch(key):
            keys_by_message[(match[1] or match[2]) in ("output", "completion"), int(match[3])][match[4]] = key
    messages = []
    for (is_output, _), keys in sorted(keys_by_message.items()):
        role = attributes.pop(keys.get("role", ""), "output" if is_output else "input")
        texts = [
            ("", format_content(attributes.pop(key)))
            for name, key in keys.items()
            if _INDEXED_TEXT_PATTERN.fullmatch(name)
        ]
        for name, key in keys.items():
            if (call := _INDEXED_CALL_PATTERN.fullmatch(name)) and call[1] == "name":
                arguments = attributes.pop(key.removesuffix("name") + "arguments", "")
                texts.append((f"calls {attributes.pop(key)}", format_content(arguments)))
        messages.append(Message(str(role), texts))
    return messages


def _decode_json(value: Any) -> Any:
    if isinstance(value, str) and value[:1] in ("{", "["):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(value)
    return value


def format_content(value: Any) -> str:
    """Return `value` as text or indented JSON, truncated to `MAX_TEXT_LENGTH` characters."""
    text = value
    if not isinstance(decoded := _decode_json(value), str):
        try:
            text = orjson.dumps(decoded, option=orjson.OPT_INDENT_2).decode()
        except orjson.JSONEncodeError:
            text = value if isinstance(value, str) else "(nested too deeply to show)"
    omitted_count = len(text) - MAX_TEXT_LENGTH
    return f"{text[:MAX_TEXT_LENGTH]}… and {omitted_count:,} more characters" if omitted_count > 0 else str(text)
