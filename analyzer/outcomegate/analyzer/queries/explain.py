"""Builds the `Explanation` of one trial."""

import math
from collections import defaultdict
from typing import Any

import orjson
import pyarrow as pa

from outcomegate.analyzer.cache.materializer import get_materializer
from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.analyzer.queries.explanation import Explanation, Row
from outcomegate.analyzer.queries.result_formats import render_rows
from outcomegate.core.errors import NotFoundError

SpanKey = tuple[str | None, str | None]

_EVIDENCE_QUERY = """
    select evidence.* exclude (stands, stale, seq), link.stands, link.stale, hex_id(effect_id) as effect_id
    from evidence join (from evidence_links where trial_id = $trial_id) as link using (seq)
    order by observed_at, seq"""
_EVALUATIONS_QUERY = "select verifier, score, status, decides from scores where trial_id = $trial_id order by all"
_ISSUES_BY_SEVERITY = ("failed effect", "duplicate effect", "unknown effect", "error")


def explain_trial(session: Session, identifier: str) -> Explanation:
    """Return the explanation of the trial whose id, or one of whose trace ids, is `identifier`."""
    trial = _find_trial(session, identifier)
    parameters = {"trial_id": trial["trial_id"]}
    _restrict_to_trial(session, parameters)
    llm_calls, tool_calls, effects = (
        _fetch_json_rows(session, f"from {view} where trial_id = $trial_id order by start_time, span_id", parameters)
        for view in ("llm_calls", "tool_calls", "effects")
    )
    spans = _sort_depth_first(_fetch_spans(session, parameters))
    _add_call_totals(spans, llm_calls, tool_calls)
    _add_issues(spans, effects)
    evidence = _fetch_json_rows(session, _EVIDENCE_QUERY, parameters)
    evaluations = _fetch_json_rows(session, _EVALUATIONS_QUERY, parameters)
    reporting_verifiers = {record["verifier"] for record in evidence if record["kind"] == "outcome"}
    reporting_verifiers |= {evaluation["verifier"] for evaluation in evaluations if evaluation["decides"]}
    required_verifiers = session.policy.resolve_for_service(trial["service"]).gate.require_verifiers
    return Explanation(
        trial=trial,
        spans=spans,
        failing_span=_find_failing_span(spans, trial, effects, tool_calls),
        llm_calls=llm_calls,
        tool_calls=tool_calls,
        effects=effects,
        evidence=evidence,
        evaluations=evaluations,
        silent_verifiers=[verifier for verifier in required_verifiers if verifier not in reporting_verifiers],
    )


def get_span_key(row: Row) -> SpanKey:
    """Return the trace id and span id of `row`, which is a span, a call or an effect."""
    return row["trace_id"], row["span_id"]


def get_effect_issue(effect: Row) -> str | None:
    """Return the label of the issue with `effect`, such as "failed effect", or None if it has none."""
    if effect["status"] in ("failed", "unknown"):
        return f"{effect['status']} effect"
    return "duplicate effect" if effect["duplicates"] else None


def _find_trial(session: Session, identifier: str) -> Row:
    trial_query = "from trials where trial_id = $trial_id"
    if rows := _fetch_json_rows(session, trial_query, {"trial_id": identifier}):
        return rows[0]
    trace_query = "select distinct trial_id from trial_traces where trace_id = lower($trace_id) order by all limit 6"
    trial_ids = [row["trial_id"] for row in session.fetch_rows(trace_query, {"trace_id": identifier})]
    if len(trial_ids) > 1:
        examples = ", ".join(map(repr, trial_ids))
        raise NotFoundError(f"the trace {identifier} contains several trials, such as {examples}; pass a trial id")
    if not trial_ids:
        raise NotFoundError(f"no trial {identifier!r}; list them with: outcomegate sql 'select trial_id from trials'")
    return _fetch_json_rows(session, trial_query, {"trial_id": trial_ids[0]})[0]


def _restrict_to_trial(session: Session, parameters: dict[str, Any]) -> None:
    """Override the models of `session`, so that they read only the traces and evidence of the trial."""
    links_query = """
        select trace_id, min_seq, max_seq from segments
        where trace_id in (select trace_id from trial_links where trial_id = $trial_id)"""
    links = session.fetch_rows(links_query, parameters)
    evidence_rows = session.fetch_rows("select seq from evidence_links where trial_id = $trial_id", parameters)
    evidence_seqs = [row["seq"] for row in evidence_rows]
    session.override_models(get_materializer(session.policy).build_trial_overrides(links, evidence_seqs))


def _fetch_spans(session: Session, parameters: dict[str, Any]) -> list[Row]:
    models = session.models.with_overrides({"trial_spans": read_sql(__package__, "trial_spans")})
    query = f"{models.build_query('trial_spans')} order by start_time, span_id"
    return _to_json_rows(session.execute_query(query, parameters))


def _fetch_json_rows(session: Session, query: str, parameters: dict[str, Any]) -> list[Row]:
    return _to_json_rows(session.fetch_table(query, parameters))


def _to_json_rows(table: pa.Table) -> list[Row]:
    """Return the rows of `table` as JSON values, so that a local store and a server return identical results."""
    rows: list[Row] = orjson.loads(render_rows(table, "json"))
    return rows


def _sort_depth_first(spans: list[Row]) -> list[Row]:
    """Return `spans` with their `depth`. A span whose parent is missing, or in a cycle, becomes an `orphan` root."""
    children: dict[SpanKey, list[Row]] = defaultdict(list)
    for span in spans:
        children[span["trace_id"], span["parent_span_id"]].append(span)
    span_keys = set(map(get_span_key, spans))
    visited: dict[SpanKey, Row] = {}
    for root in sorted(spans, key=lambda span: (span["trace_id"], span["parent_span_id"]) in span_keys):
        stack = [(root, 0)]
        while stack:
            span, depth = stack.pop()
            if (key := get_span_key(span)) not in visited:
                visited[key] = span | {"depth": depth, "orphan": depth == 0 and span["parent_span_id"] is not None}
                stack += [(child, depth + 1) for child in reversed(children[key])]
    return list(visited.values())


def _add_call_totals(spans: list[Row], llm_calls: list[Row], tool_calls: list[Row]) -> None:
    """Set each span's usage and cost to the values counted for it, which may come from a duplicate or a log record."""
    calls_by_span: dict[SpanKey, list[Row]] = defaultdict(list)
    for call in llm_calls:
        calls_by_span[get_span_key(call)].append(call)
    tool_costs = {get_span_key(call): call["cost_usd"] for call in tool_calls}
    for span in spans:
        span_calls = calls_by_span.get(get_span_key(span), [])
        span |= {"calls": len(span_calls), "cost_usd": tool_costs.get(get_span_key(span))}
        if span_calls:
            span["repeats"] = None
            for column, sum_values in (("input_tokens", sum), ("output_tokens", sum), ("cost_usd", math.fsum)):
                values = [call[column] for call in span_calls]
                span[column] = None if None in values else sum_values(values)


def _add_issues(spans: list[Row], effects: list[Row]) -> None:
    """Set each span's `trouble` to its most severe issue, or None."""
    effect_issues: dict[SpanKey, list[str]] = defaultdict(list)
    for effect in effects:
        if issue := get_effect_issue(effect):
            effect_issues[get_span_key(effect)].append(issue)
    for span in spans:
        issues = effect_issues.get(get_span_key(span), []) + (["error"] if span["status"] == "error" else [])
        span["trouble"] = min(issues, key=_ISSUES_BY_SEVERITY.index, default=None)


def _find_failing_span(spans: list[Row], trial: Row, effects: list[Row], tool_calls: list[Row]) -> int | None:
    """Return the index of the span with the most severe effect issue, else of an unverified trial's last error.

    At equal severity, an effect with a failed attempt ranks first, and an unclassified tool, often a lookup, last.
    """
    span_indexes = {get_span_key(span): index for index, span in enumerate(spans)}
    ids_with_error = {call["effect_id"] for call in tool_calls if call["status"] == "error"}
    sort_keys = [
        (
            _ISSUES_BY_SEVERITY.index(issue),
            effect["effect_id"] not in ids_with_error,
            effect["reason"] == "unclassified",
            index,
        )
        for effect in effects
        if (issue := get_effect_issue(effect)) and (index := span_indexes.get(get_span_key(effect))) is not None
    ]
    if sort_keys:
        return min(sort_keys)[-1]
    error_indexes = [index for index, span in enumerate(spans) if span["trouble"]]
    return error_indexes[-1] if error_indexes and trial["outcome"] != "verified" else None
