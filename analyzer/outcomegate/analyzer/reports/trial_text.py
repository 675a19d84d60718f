"""The unescaped text that describes one trial, which `explain` and the trial page each lay out."""

from typing import NamedTuple

from outcomegate.analyzer.gate.report import Table, Verdict
from outcomegate.analyzer.queries.explanation import Explanation, Row
from outcomegate.core.formatting import UNKNOWN, format_fraction, format_usd, pluralize

_DUPLICATE_USAGE_NOTES = {
    "total": "not counted: repeats the calls below it",
    "wrapper": "not counted: wraps a call that is counted below it",
    "copy": "not counted: a duplicate record of a call",
    "included": "no separate usage: included in a total above it",
}
EFFECT_REASONS = {
    "stale": "it was attempted again after it was verified",
    "unavailable": "a verifier could not determine it",
    "unobserved": "the model requested it, and no span shows it",
    "unclassified": "the policy lists this tool nowhere",
    "timeout": "it timed out, and may have been applied",
    "error": "it ended in an error, and may have been applied",
    "missing": "it ended OK, and nothing has checked",
    "verified": "evidence shows that it happened",
    "failed": "evidence shows that it did not happen",
    "denied": "it was denied",
}
_COST_SOURCE_LABELS = {
    "reported": "reported by the call",
    "free": "free: an error with no usage",
}
_RATE_LABELS = {
    "input_rate": "in",
    "cache_read_rate": "cache read",
    "cache_write_rate": "cache write",
    "output_rate": "out",
}


class StatusLabel(NamedTuple):
    """A trial's status as a sentence, with the verdict that determines its colour."""

    status: Verdict
    text: str


def build_status_label(trial: Row) -> StatusLabel:
    """Return the status label of `trial`."""
    if trial["false_success"]:
        return StatusLabel("fail", "False success: it said done, and failed verification")
    if trial["outcome"] == "failed":
        return StatusLabel("fail", "Failed verification")
    if trial["outcome"] == "verified":
        effect_counts = [(trial[f"effects_{name}"], f"{name} effect") for name in ("failed", "unknown", "duplicate")]
        if problems := ", ".join(pluralize(count, noun) for count, noun in effect_counts if count):
            return StatusLabel("inconclusive", f"Verified, but with {problems}")
        return StatusLabel("pass", "Verified")
    if trial["completion"] == "abandoned":
        return StatusLabel("fail", "Abandoned: it waited past its deadline" if trial["overdue"] else "Abandoned")
    if trial["completion"] == "waiting":
        return StatusLabel("inconclusive", f"Waiting{f' for {owner}' if (owner := trial['wait_owner']) else ''}")
    if trial["completion"] == "open":
        return StatusLabel("inconclusive", "Open: its end has not been received")
    reason = "nothing has checked it" if trial["outcome"] == "missing" else "no current verdict covers it"
    return StatusLabel("inconclusive", f"Unverified: it said done, and {reason}")


def format_trial_cost(trial: Row) -> str:
    """Return the cost of `trial`, as a lower bound if it is incomplete."""
    if trial["cost_usd"] is None:
        return "unknown"
    return f"{'' if trial['cost_covered'] else 'at least '}{format_usd(trial['cost_usd'])}"


def list_trial_properties(explanation: Explanation) -> list[tuple[str, str]]:
    """Return a label and a text for each property that the trial of `explanation` has."""
    trial = explanation.trial
    active_windows = trial["windows_advanced"] + trial["windows_stalled"]
    mixed_variants = [entry["variant"] for entry in trial["mixed_variants"] or ()]
    properties = {
        "Variant": trial["variant"] or f"none, as its id is used by {' and '.join(mixed_variants)}",
        "Task": trial["task_id"],
        "Service": " · ".join(filter(None, (trial["service"], trial["environment"]))),
        "Started": trial["start_time"] and f"{format_time(trial['start_time'])} UTC",
        "Duration": trial["duration_ms"] is not None and format_duration(trial["duration_ms"]),
        "Completion": trial["completion"],
        "Deadline": trial["wait_deadline"] and f"{format_time(trial['wait_deadline'])} UTC",
        "Outcome": trial["outcome"],
        "Missing verifiers": ", ".join(explanation.silent_verifiers),
        "Cost": "; ".join([format_trial_cost(trial), *_list_cost_gaps(trial)]),
        "Quality": trial["quality"] is not None
        and f"{trial['quality']:.3f} from {pluralize(trial['graders'], 'grader')}",
        "Progress": active_windows and f"{format_fraction(trial['windows_advanced'], active_windows)} windows advanced",
    }
    return [(label, text) for label, text in properties.items() if text]


def build_cost_table(explanation: Explanation) -> Table:
    """Return a row for each model call, priced tool call and bill. Those not replaced sum to the trial's cost."""
    bills = [record for record in explanation.evidence if record["kind"] == "cost" and record["stands"]]
    bill_note = "; replaced by the bill" * any(bill["item"] == "model" for bill in bills)
    lines = [
        [
            *(
                call["model"] or "(unnamed model)",
                call["span_id"] or "",
                format_tokens(call),
                _format_cache_tokens(call),
            ),
            *(format_usd(call["cost_usd"]), describe_price(call) + bill_note),
        ]
        for call in explanation.llm_calls
    ]
    lines += [
        [call["tool"], call["span_id"] or "", "", "", format_usd(call["cost_usd"]), "policy: the tool's cost a call"]
        for call in explanation.tool_calls
        if call["cost_usd"] is not None
    ]
    lines += [
        [bill["item"], "", "", "", format_usd(bill["amount_usd"]), f"billed, according to {format_verifier(bill)}"]
        for bill in bills
    ]
    return Table("Cost", ("Cost line", "Span", "Tokens in/out", "Cache read/write", "Cost", "Price"), lines)


def describe_price(call: Row) -> str:
    """Return the source and the rates of the price of the model `call`, or why it is unpriced."""
    if call["cost_source"] == "unpriced":
        has_usage = None not in (call["input_tokens"], call["output_tokens"])
        return f"unpriced: {'no price for this model' if has_usage else 'its usage is not reported'}"
    if call["cost_source"] in _COST_SOURCE_LABELS:
        return _COST_SOURCE_LABELS[call["cost_source"]]
    rate_names = (name for name in _RATE_LABELS if call[name] is not None and call[name.replace("_rate", "_tokens")])
    rates = ", ".join(f"${call[name]:g} {_RATE_LABELS[name]}" for name in rate_names)
    return f"{call['cost_source']}: {call['price_entry']}{f' at {rates} a million' if rates else ''}"


def format_tokens(row: Row) -> str:
    """Return the input and output tokens of `row`, or "" for a span that is not a call and has no usage."""
    counts = (row["input_tokens"], row["output_tokens"])
    if counts == (None, None) and not row.get("calls", 1):
        return ""
    return "/".join("?" if count is None else f"{count:,}" for count in counts)


def format_span_cost(span: Row) -> str:
    """Return the cost of `span`, "unpriced" for a call with no cost, or "" for any other span."""
    if span["cost_usd"] is None:
        return "unpriced" if span["calls"] else ""
    return format_usd(span["cost_usd"])


def list_span_notes(span: Row) -> list[str]:
    """Return the notes on `span`: why its usage is not counted, its status message, and a missing parent."""
    notes = (
        _DUPLICATE_USAGE_NOTES.get(span["repeats"]),
        span["status_message"],
        span["orphan"] and "its parent is missing",
    )
    return [note for note in notes if note]


def format_verifier(record: Row) -> str:
    """Return the name and version of the verifier of `record`."""
    return f"{record['verifier'] or '(unnamed)'} {record.get('verifier_version') or ''}".strip()


def format_evidence_value(record: Row) -> str:
    """Return the score, amount or status of the evidence `record`."""
    if record["kind"] == "quality":
        return "not graded" if record["score"] is None else f"{record['score']:g}"
    if record["kind"] == "cost":
        return format_usd(record["amount_usd"])
    return f"{record['status']}{f', {count:,} copies' if (count := record['count'] or 0) > 1 else ''}"


def format_evidence_target(record: Row) -> str:
    """Return the kind of the evidence `record`, and the window, item or call that it references."""
    id_fields = {"progress": ["window"], "cost": ["item"], "effect": ["tool_call_id", "idempotency_key", "span_id"]}
    target = next((record[name] for name in id_fields.get(record["kind"], ()) if record[name]), "")
    return f"{record['kind']} {target}".strip()


def describe_evidence_state(record: Row) -> str:
    """Return whether the evidence `record` is in effect, or why it is not."""
    if record["stands"]:
        return "stale: the trial continued" if record["stale"] else "stands"
    return "gives way" if record["status"] in ("unavailable", "stale") else "superseded"


def format_evaluation(row: Row) -> str:
    """Return the result of the evaluation event `row`."""
    if row["decides"]:
        return f"{row['status']}, as an outcome verifier"
    return "not graded" if row["score"] is None else f"quality {row['score']:g}"


def format_duration(milliseconds: float | None) -> str:
    """Return `milliseconds` in the largest unit that gives a value of at least 1."""
    if milliseconds is None:
        return UNKNOWN
    for unit_ms, unit in ((86_400_000, "d"), (3_600_000, "h"), (60_000, "min"), (1000, "s")):
        if abs(milliseconds) >= unit_ms:
            return f"{milliseconds / unit_ms:,.1f} {unit}"
    if 0 <= milliseconds < 0.1:
        return "<0.1 ms"
    return f"{milliseconds:.{0 if milliseconds >= 10 else 1}f} ms"


def format_time(time: object) -> str:
    """Return the UTC `time`, a datetime or its ISO 8601 text, to the second."""
    return "" if time is None else str(time)[:19].replace("T", " ")


def _format_cache_tokens(call: Row) -> str:
    counts = (call["cache_read_tokens"], call["cache_write_tokens"])
    return "/".join(f"{count:,}" for count in counts) if any(counts) else ""


def _list_cost_gaps(trial: Row) -> list[str]:
    gaps = {
        pluralize(trial["unpriced_calls"] or 0, "unpriced call"): trial["unpriced_calls"],
        f"{pluralize(trial['lost_calls'] or 0, 'request')} with no usage record": trial["lost_calls"],
        "no model call was recorded": not trial["llm_calls"],
        "more calls may come": trial["completion"] == "open",
    }
    return [text for text, applies in gaps.items() if applies and not trial["cost_covered"]]
