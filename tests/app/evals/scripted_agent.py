"""A mock agent whose prompt is a JSON list of actions. It sends OTLP/JSON without the SDK, to start quickly."""

import http.client
import json
import os
import sys
import time
from urllib.parse import unquote, urlsplit


def parse_variable(name):
    pairs = (pair.partition("=") for pair in os.environ.get(name, "").split(",") if pair)
    return {key: unquote(value) for key, _, value in pairs}


def to_key_values(attributes):
    return [{"key": key, "value": {"stringValue": str(value)}} for key, value in attributes.items()]


def send_span(attributes, root_span_id=None):
    now_ns = time.time_ns() + CLOCK_OFFSET_NS
    span = {
        "traceId": TRACE_ID,
        "spanId": root_span_id or os.urandom(8).hex(),
        "parentSpanId": "" if root_span_id else ROOT_SPAN_ID,
        "name": "action",
        "startTimeUnixNano": now_ns - 1000,
        "endTimeUnixNano": now_ns,
        "attributes": to_key_values(attributes),
    }
    body = {"resourceSpans": [{"resource": {"attributes": to_key_values(RESOURCE)}, "scopeSpans": [{"spans": [span]}]}]}
    connection = http.client.HTTPConnection(urlsplit(os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"]).netloc)
    headers = {"Content-Type": "application/json"} | parse_variable("OTEL_EXPORTER_OTLP_HEADERS")
    connection.request("POST", "/v1/traces", json.dumps(body), headers)
    assert connection.getresponse().status == 200


TRACE_ID, ROOT_SPAN_ID, CLOCK_OFFSET_NS = os.urandom(16).hex(), os.urandom(8).hex(), 0
RESOURCE = parse_variable("OTEL_RESOURCE_ATTRIBUTES") | {"service.name": "scripted"}

for action, *arguments in json.load(sys.stdin):
    if action == "chat":
        usage = {"gen_ai.usage.input_tokens": arguments[0], "gen_ai.usage.output_tokens": 100}
        model = arguments[1] if arguments[1:] else "example-model"
        send_span({"gen_ai.operation.name": "chat", "gen_ai.request.model": model} | usage)
    elif action == "tool":
        attributes = {"gen_ai.tool.call.arguments": json.dumps(arguments[1])} if arguments[1:] else {}
        send_span({"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": arguments[0]} | attributes)
    elif action == "span":
        send_span(arguments[0])
    elif action == "resource":
        RESOURCE |= arguments[0]
    elif action == "clock":
        CLOCK_OFFSET_NS = arguments[0] * 10**9
    elif action == "sh":
        os.system(arguments[0])
    elif action == "detach" and os.fork():
        sys.exit()
    elif action == "detach":
        os.setsid()
    elif action == "exit":
        sys.exit(arguments[0])
send_span({"gen_ai.operation.name": "invoke_agent"}, ROOT_SPAN_ID)
