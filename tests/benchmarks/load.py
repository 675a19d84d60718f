"""Generates the lean load: seeded agent traffic with ten spans per trial on average, and unique ids and values."""

import hashlib
import itertools
import json
import random
import uuid

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

SPANS_PER_TRIAL = 10
START_NS = 1_790_000_000 * 10**9
MODELS = [
    *(("openai", model) for model in ("gpt-5-mini", "gpt-4o", "gpt-4.1", "o4-mini")),
    *(("anthropic", model) for model in ("claude-sonnet-4-5", "claude-haiku-4-5")),
    ("gcp.gemini", "gemini-2.5-flash"),
]
READ_ONLY_TOOLS = ["lookup_order", "lookup_customer", "lookup_parcel", "lookup_policy", "search"]
TEXT_TOKENS = [f"{random.Random(n).getrandbits(24):x}" for n in range(5000)] + ['"quoted"', "line\nbreak", "café"] * 50
POLICY = """
[tools]
read_only = ["lookup_*", "search"]
effect = ["issue_refund"]
"""


def generate_requests(count, spans_per_request, seed=0, message_bytes=0, first_trial=0):
    """Yield `count` serialized export requests. Trials start 80 ms apart, and may span two requests."""
    rng = random.Random(f"{seed} {first_trial}")
    spans = (
        span
        for trial in itertools.count(first_trial)
        for span in _generate_trial_spans(rng, seed, trial, message_bytes)
    )
    for _ in range(count):
        request = ExportTraceServiceRequest()
        resource_spans = request.resource_spans.add()
        _set_attributes(
            resource_spans.resource.attributes, {"service.name": "support-agent", "telemetry.sdk.language": "python"}
        )
        scope_spans = resource_spans.scope_spans.add(scope={"name": "support-agent", "version": "1.0"})
        for _ in range(spans_per_request):
            fields, attributes = next(spans)
            _set_attributes(scope_spans.spans.add(**fields).attributes, attributes)
        yield request.SerializeToString()


def derive_trial_id(seed, trial):
    """Return the UUID of the trial with number `trial`."""
    return str(uuid.UUID(bytes=hashlib.md5(f"{seed} {trial}".encode()).digest(), version=4))


def build_evidence(trial, seed=0):
    """Return the outcome evidence of `trial`. One in seven is `failed`."""
    return {
        "trial_id": derive_trial_id(seed, trial),
        "status": "verified" if trial % 7 else "failed",
        "verifier": "ledger",
    }


def _generate_trial_spans(rng, seed, trial, message_bytes):
    """Yield 4 to 16 spans, including one refund. Each pair of consecutive trials has 20 spans."""
    trace_id, root_id = rng.randbytes(16), rng.randbytes(8)
    start_time = time_ns = START_NS + trial * 80_000_000 + rng.randrange(10**7)
    models = rng.sample(MODELS, rng.choice((1, 1, 2)))
    shared_attributes = {"gen_ai.agent.name": "support", "gen_ai.conversation.id": f"conv-{rng.getrandbits(48):x}"}

    def build_span(name, span_id, parent_id, start, **extra_fields):
        ids = {"trace_id": trace_id, "span_id": span_id, "parent_span_id": parent_id}
        return {
            **ids,
            "name": name,
            "kind": 3,
            "start_time_unix_nano": start,
            "end_time_unix_nano": time_ns,
            **extra_fields,
        }

    child_count = SPANS_PER_TRIAL - 1 + (trial // 2 * 5 % 13 - 6) * (-1) ** trial
    tool_call_count = rng.randint(max(1, (child_count - 1) // 3), (child_count - 1) // 2)
    call_count, refund_index = 2 * tool_call_count + 1, 2 * rng.randrange(tool_call_count) + 1
    http_call_indexes = rng.sample(range(call_count), child_count - call_count)
    for call_index in range(call_count):
        start, time_ns, span_id = time_ns, time_ns + rng.randrange(10**7, 2 * 10**9), rng.randbytes(8)
        status_fields = {}
        if call_index % 2:
            tool = "issue_refund" if call_index == refund_index else rng.choice(READ_ONLY_TOOLS)
            name, attributes = f"execute_tool {tool}", _build_tool_attributes(rng, tool)
            if rng.random() < 0.04:
                attributes["error.type"] = rng.choice(("TimeoutError", "ConnectionError", "ValueError"))
                status_fields = {"status": {"code": 2, "message": f"attempt {rng.getrandbits(32):x} failed"}}
        else:
            provider, model = rng.choice(models)
            name, attributes = (
                f"chat {model}",
                _build_model_attributes(rng, provider, model, call_index < call_count - 1, message_bytes),
            )
        if call_index in http_call_indexes:
            yield (
                build_span("POST", rng.randbytes(8), span_id, start + rng.randrange(10**6)),
                _build_http_attributes(rng),
            )
        yield build_span(name, span_id, root_id, start, **status_fields), shared_attributes | attributes
    root = {
        "gen_ai.operation.name": "invoke_agent",
        "outcomegate.trial.id": derive_trial_id(seed, trial),
        "outcomegate.task.id": f"task-{rng.randrange(5000)}",
        "outcomegate.variant": rng.choice(("v1", "v1", "v2", "v3")),
    }
    yield build_span("invoke_agent support", root_id, b"", start_time), shared_attributes | root


def _build_http_attributes(rng):
    return {
        "http.request.method": "POST",
        "url.full": f"https://shop.example/v2/items/{rng.getrandbits(40):x}",
        "server.address": "shop.example",
        "server.port": 443,
        "http.response.status_code": 200,
        "http.response.body.size": rng.randrange(50_000),
    }


def _build_model_attributes(rng, provider, model, requests_tool, message_bytes):
    input_tokens = rng.randrange(200, 20_000)
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        "gen_ai.request.temperature": 0.2,
        "gen_ai.response.id": f"resp_{rng.getrandbits(96):024x}",
        "gen_ai.response.finish_reasons": ["tool_calls" if requests_tool else "stop"],
        "gen_ai.usage.input_tokens": input_tokens,
        "gen_ai.usage.cache_read.input_tokens": rng.randrange(input_tokens),
        "gen_ai.usage.output_tokens": rng.randrange(10, 1500),
    }
    if message_bytes:
        text = " ".join(rng.choices(TEXT_TOKENS, k=message_bytes // 7))
        attributes["gen_ai.input.messages"] = json.dumps(
            [{"role": "user", "parts": [{"type": "text", "content": text}]}]
        )
    return attributes


def _build_tool_attributes(rng, tool):
    arguments = {"order_id": f"A-{rng.randrange(10**7)}", "amount_cents": rng.randrange(10**5)}
    if tool == "search":
        arguments = {"query": " ".join(rng.choices(TEXT_TOKENS, k=rng.randint(1, 5))), "limit": rng.randint(1, 20)}
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.type": "function",
        "gen_ai.tool.call.id": f"call_{rng.getrandbits(96):024x}",
        "gen_ai.tool.call.arguments": json.dumps(arguments),
    }


def _set_attributes(key_values, attributes):
    for key, value in attributes.items():
        any_value = key_values.add(key=key).value
        if isinstance(value, list):
            any_value.array_value.values.add(string_value=value[0])
        else:
            setattr(any_value, {str: "string_value", int: "int_value", float: "double_value"}[type(value)], value)
