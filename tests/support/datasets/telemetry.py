"""Builds the spans and log records that instrumentation would export for a generated dataset."""

import json
from dataclasses import replace

from tests.support.datasets.generator import ModelCall, ToolCall
from tests.support.otlp import Log, Span, build_agent_span, build_chat_span, build_tool_span

DEADLINES = {"past": "2020-01-01T00:00:00Z", "future": "2200-01-01T00:00:00+02:00", None: None}


def build_telemetry(dataset):
    """Return the spans and log records of all trials in `dataset`."""
    return [record for trial in dataset.trials for run in trial.runs for record in _build_run_records(trial, run)]


def ingest_in_batches(store, dataset, random, batch_count):
    """Ingest `dataset` into `store` in shuffled order, a fifth of it twice, and yield after each batch."""
    items = [*build_telemetry(dataset), *dataset.evidence]
    items += random.sample(items, len(items) // 5)
    random.shuffle(items)
    for index in range(batch_count):
        batch = items[index::batch_count]
        store.add_evidence(*(item for item in batch if isinstance(item, dict)))
        store.send_records(*(item for item in batch if not isinstance(item, dict)))
        yield


def _build_run_records(trial, run):
    resource = {"service.name": trial.service, "service.version": trial.variant}
    if trial.id_source == "resource":
        resource["outcomegate.trial.id"] = trial.id
    identifiers = {
        {"span": "outcomegate.trial.id", "key": "job.id"}.get(trial.id_source, "unrelated.id"): trial.id,
        "outcomegate.task.id": trial.task,
        "gen_ai.conversation.id": trial.conversation,
    }
    records = []
    for index, call in enumerate(run.calls):
        start = run.start + 1 + 5 * index
        records += (
            _build_model_call_records(run, call, start)
            if isinstance(call, ModelCall)
            else _build_tool_call_spans(run, call, start)
        )
    if run.end_state == "unfinished":
        records.append(
            Span(run.trace, "plan", identifiers | {"gen_ai.operation.name": "plan"}, "plan", "root", run.start)
        )
    else:
        records += _build_root_spans(run, identifiers)
    return [replace(record, resource=resource) for record in records]


def _build_root_spans(run, identifiers):
    usages = [call.usage for call in run.calls if isinstance(call, ModelCall) and call.usage]
    attributes = {
        "outcomegate.completion": run.end_state if run.end_state in ("declared", "waiting", "abandoned") else None,
        "outcomegate.wait.deadline": DEADLINES[run.deadline],
        "gen_ai.usage.input_tokens": sum(
            usage.uncached_input + usage.cache_read + usage.cache_write for usage in usages
        ),
        "gen_ai.usage.output_tokens": sum(usage.output for usage in usages),
    }
    yield build_agent_span(
        run.trace,
        identifiers | attributes,
        id="root",
        start=run.start,
        error="crash" if run.end_state == "error" else None,
    )
    if run.end_state == "interrupt":
        events = [("exception", {"exception.type": "langgraph.errors.GraphInterrupt"})]
        yield Span(run.trace, "approve", id="interrupt", parent="root", start=run.start + 58, error="", events=events)


def _build_model_call_records(run, call, start):
    usage = call.usage
    token_counts = (
        (usage.uncached_input + usage.cache_read + usage.cache_write, usage.output) if usage else (None, None)
    )
    attributes = {"gen_ai.provider.name": "openai", "gen_ai.usage.cost.amount": call.reported_usd}
    if usage:
        attributes["gen_ai.usage.cache_read.input_tokens"] = usage.cache_read
        attributes["gen_ai.usage.cache_write.input_tokens"] = usage.cache_write
    if call.id.endswith("request"):
        requests = [
            _build_tool_request(call)
            for call in run.calls
            if isinstance(call, ToolCall) and call.status == "unobserved"
        ]
        attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": requests}])
    detailed_span = build_chat_span(
        run.trace, *token_counts, call.model, attributes, id=call.id, start=start, end=start + 3, error=call.error
    )
    if call.duplicate_location is None:
        return [detailed_span]
    outer_span = build_chat_span(
        run.trace, *token_counts, call.model, id=f"{call.id} outer", start=start - 0.1, end=start + 3.1
    )
    if call.duplicate_location == "log":
        event = "gen_ai.client.inference.operation.details"
        return [outer_span, Log(event, detailed_span.attributes, run.trace, outer_span.id, start + 3, scope="sdk")]
    locations = {"child": {"parent": outer_span.id}, "sibling": {}, "other trace": {"trace": call.id, "parent": None}}
    return [outer_span, replace(detailed_span, scope="sdk", **locations[call.duplicate_location])]


def _build_tool_request(call):
    return {"type": "tool_call", "id": call.call_id, "name": call.tool, "arguments": _build_arguments(call)}


def _build_arguments(call):
    return call.arguments and call.arguments | ({"idempotency_key": call.key} if call.key else {})


def _build_tool_call_spans(run, call, start):
    if call.status == "unobserved":
        return []
    attributes = {
        "outcomegate.tool.decision": "denied" if call.status == "denied" else None,
        "outcomegate.effect.idempotency_key": None if call.arguments else call.key,
    }
    error = "Timeout" if call.status == "error" else None
    spans = [
        build_tool_span(
            run.trace, call.tool, _build_arguments(call), call.call_id, attributes, id=call.id, start=start, error=error
        )
    ]
    if call.uses_mcp:
        mcp_attributes = {"mcp.method.name": "tools/call", "gen_ai.tool.name": call.tool}
        for side, parent in (("client", call.id), ("server", f"{call.id} client")):
            spans.append(Span(run.trace, "tools/call", mcp_attributes, f"{call.id} {side}", parent, start, scope=side))
    return spans
