"""Builds OTLP requests from compact specifications of spans and log records."""

import hashlib
import itertools
import json
from dataclasses import dataclass, field
from datetime import UTC, datetime

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

EPOCH = datetime(2026, 6, 1, tzinfo=UTC)
"""The times of `Span` and `Log` are seconds since this time."""

_span_numbers = itertools.count()


def derive_trace_id(name):
    """Return the hexadecimal trace id for the label `name`."""
    return hashlib.sha256(f"trace {name}".encode()).hexdigest()[:32]


def derive_span_id(name):
    """Return the hexadecimal span id for the label `name`."""
    return hashlib.sha256(f"span {name}".encode()).hexdigest()[:16]


@dataclass
class Span:
    """A span. `trace`, `id` and `parent` are labels, which `derive_trace_id` and `derive_span_id` convert to ids."""

    trace: str
    name: str = "span"
    attributes: dict = field(default_factory=dict)
    id: str = field(default_factory=lambda: f"#{next(_span_numbers)}")
    parent: str | None = None
    start: float = 0
    end: float | None = None
    error: str | None = None
    events: list[tuple[str, dict]] = field(default_factory=list)
    scope: str = "test"
    resource: dict = field(default_factory=lambda: {"service.name": "shop"})
    dropped_attributes: int = 0
    trace_state: str = ""


@dataclass
class Log:
    """A log record. `trace` and `span` are labels, as in `Span`."""

    event_name: str = ""
    attributes: dict = field(default_factory=dict)
    trace: str | None = None
    span: str | None = None
    time: float = 0
    body: object = None
    scope: str = "test"
    resource: dict = field(default_factory=lambda: {"service.name": "shop"})


def build_agent_span(trace, attributes=None, **fields):
    """Return an `invoke_agent` span, by default with the id `root` and a duration of 60 s."""
    default_attributes = {"gen_ai.operation.name": "invoke_agent"} | (attributes or {})
    return Span(
        trace, "invoke_agent", default_attributes, **{"id": "root", "end": fields.get("start", 0) + 60} | fields
    )


def build_chat_span(trace, input_tokens=1000, output_tokens=100, model="example-model", attributes=None, **fields):
    """Return the span of a call to `model`, by default a child of `root`."""
    default_attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": model,
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.output_tokens": output_tokens,
    }
    return Span(
        trace, f"chat {model}", default_attributes | (attributes or {}), **{"parent": "root", "start": 1} | fields
    )


def build_tool_span(trace, name, arguments=None, call_id=None, attributes=None, **fields):
    """Return the span of a call to the tool `name`, by default a child of `root`."""
    default_attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": None if arguments is None else json.dumps(arguments),
    }
    return Span(
        trace,
        f"execute_tool {name}",
        default_attributes | (attributes or {}),
        **{"parent": "root", "start": 3} | fields,
    )


def build_trace_request(spans):
    """Return the protobuf export request for `spans`."""
    request = ExportTraceServiceRequest()
    for span in spans:
        resource_group = request.resource_spans.add(resource={"attributes": to_key_values(span.resource)})
        resource_group.scope_spans.add(scope={"name": span.scope}).spans.add(
            trace_id=bytes.fromhex(derive_trace_id(span.trace)),
            span_id=bytes.fromhex(derive_span_id(span.id)),
            parent_span_id=bytes.fromhex(derive_span_id(span.parent)) if span.parent else b"",
            name=span.name,
            dropped_attributes_count=span.dropped_attributes,
            trace_state=span.trace_state,
            start_time_unix_nano=to_unix_nanos(span.start),
            end_time_unix_nano=to_unix_nanos(span.start + 1 if span.end is None else span.end),
            attributes=to_key_values(span.attributes),
            events=[{"name": name, "attributes": to_key_values(attributes)} for name, attributes in span.events],
            status=None if span.error is None else {"code": 2, "message": span.error},
        )
    return request


def build_logs_request(logs):
    """Return the protobuf export request for `logs`."""
    request = ExportLogsServiceRequest()
    for log in logs:
        resource_group = request.resource_logs.add(resource={"attributes": to_key_values(log.resource)})
        resource_group.scope_logs.add(scope={"name": log.scope}).log_records.add(
            trace_id=bytes.fromhex(derive_trace_id(log.trace)) if log.trace else b"",
            span_id=bytes.fromhex(derive_span_id(log.span)) if log.span else b"",
            event_name=log.event_name,
            time_unix_nano=to_unix_nanos(log.time),
            attributes=to_key_values(log.attributes),
            body=to_any_value(log.body),
        )
    return request


def to_unix_nanos(seconds):
    """Return the Unix time in nanoseconds of `seconds` after EPOCH."""
    return int(EPOCH.timestamp()) * 10**9 + round(seconds * 1e9)


def to_key_values(attributes):
    """Return `attributes` as `KeyValue` messages, omitting those whose value is None."""
    return [KeyValue(key=key, value=to_any_value(value)) for key, value in attributes.items() if value is not None]


def to_any_value(value):
    """Return `value` as an `AnyValue` message."""
    match value:
        case None:
            return AnyValue()
        case list():
            return AnyValue(array_value={"values": [to_any_value(item) for item in value]})
        case dict():
            return AnyValue(kvlist_value={"values": to_key_values(value)})
    value_type = {bool: "bool", int: "int", float: "double", str: "string", bytes: "bytes"}[type(value)]
    return AnyValue(**{f"{value_type}_value": value})
