"""The pages of one trial and of one span."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from starlette.responses import Response

from outcomegate.analyzer.queries.explain import explain_trial, get_effect_issue, get_span_key
from outcomegate.analyzer.queries.explanation import Explanation, Row
from outcomegate.app.web.content import read_span
from outcomegate.app.web.request_context import RequestContext
from outcomegate.core.sql_expressions import quote_literal

_MAX_LISTED_ROWS = 100
_MIN_BAR_WIDTH = 0.4


class WaterfallRow(NamedTuple):
    """A span and its bar, whose `left` and `width` are percentages of the trial's duration."""

    span: Row
    left: float
    width: float


def render_trial(context: RequestContext) -> Response:
    """Return the page of the trial with the query parameter `id`."""
    with context.open_session() as session:
        explanation = explain_trial(session, context.query_params.get("id", ""))
        expanded_span = _select_expanded_span(explanation)
        content = read_span(session, expanded_span["seq"], expanded_span["span_id"]) if expanded_span else None
    evidence_by_effect = defaultdict(list)
    for record in explanation.evidence:
        evidence_by_effect[record["effect_id"]].append(record)
    return context.render_template(
        "trial.html",
        explanation=explanation,
        trial=explanation.trial,
        waterfall=_build_waterfall([*explanation.spans, *_list_log_only_calls(explanation)]),
        expanded_span=expanded_span,
        content=content,
        evidence_by_effect=evidence_by_effect,
        effects=sorted(explanation.effects, key=lambda effect: not get_effect_issue(effect))[:_MAX_LISTED_ROWS],
        max_listed_rows=_MAX_LISTED_ROWS,
        trial_literal=quote_literal(explanation.trial["trial_id"]),
        span_ids={span["span_id"] for span in explanation.spans},
    )


def render_span(context: RequestContext) -> Response:
    """Return the page of the span with the query parameters `seq` and `id`."""
    with context.open_session("from spans") as session:
        content = read_span(session, context.get_integer("seq"), context.query_params.get("id", ""))
    return context.render_template("span.html", content=content)


def _select_expanded_span(explanation: Explanation) -> Row | None:
    """Return the failing span. For a failed trial without one, return the likeliest cause: its last verified effect."""
    if explanation.failing_span is not None:
        return explanation.spans[explanation.failing_span]
    verified_keys = [get_span_key(effect) for effect in explanation.effects if effect["status"] == "verified"]
    if verified_keys and explanation.trial["outcome"] == "failed":
        return next((span for span in explanation.spans if get_span_key(span) == verified_keys[-1]), None)
    return None


def _list_log_only_calls(explanation: Explanation) -> list[Row]:
    """Return the calls that have only log records, with the fields of a span."""
    span_keys = set(map(get_span_key, explanation.spans))
    null_fields = dict.fromkeys(("seq", "repeats", "status_message", "orphan", "input_tokens", "output_tokens"))
    calls_with_names = [
        *(call | {"name": call["model"], "role": "model", "calls": 1} for call in explanation.llm_calls),
        *(call | {"name": call["tool"], "role": "tool", "calls": 0} for call in explanation.tool_calls),
    ]
    calls = [
        null_fields | call | {"depth": 0, "trouble": "error" if call["status"] == "error" else None}
        for call in calls_with_names
        if get_span_key(call) not in span_keys
    ]
    return sorted(calls, key=lambda call: call["start_time"] or "")


def _build_waterfall(spans: list[Row]) -> list[WaterfallRow]:
    timings = [(_to_epoch_ms(span["start_time"]), max(span["duration_ms"] or 0, 0)) for span in spans]
    min_start = min((start for start, _ in timings if start), default=0)
    total_ms = max((start + duration - min_start for start, duration in timings if start), default=0) or 1
    waterfall = []
    for span, (start, duration) in zip(spans, timings, strict=True):
        width = max(100 * duration / total_ms, _MIN_BAR_WIDTH) if start else 0
        left = min(100 * max(start - min_start, 0) / total_ms, 100 - width)
        waterfall.append(WaterfallRow(span, round(left, 2), round(width, 2)))
    return waterfall


def _to_epoch_ms(time: str | None) -> float:
    return datetime.fromisoformat(time).timestamp() * 1000 if time else 0
