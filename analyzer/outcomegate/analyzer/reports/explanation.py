"""Renders the explanation of one trial for a terminal."""

from outcomegate.analyzer.gate.report import Table
from outcomegate.analyzer.queries.explanation import Explanation, Row
from outcomegate.analyzer.reports import report_text, trial_text
from outcomegate.core.formatting import escape_control_characters
from outcomegate.core.text_tables import format_table

_MAX_INDENT_DEPTH = 20
_MAX_COLUMN_WIDTH = 200


def render_explanation(explanation: Explanation) -> str:
    """Return `explanation` as a summary followed by its non-empty tables."""
    summary = [
        f"Trial {explanation.trial['trial_id']}",
        trial_text.build_status_label(explanation.trial).text,
        *report_text.align_properties(trial_text.list_trial_properties(explanation)),
    ]
    tables = [
        format_table(table.column_names, [list(map(_truncate_text, row)) for row in table.rows])
        for table in _build_tables(explanation)
        if table.rows
    ]
    return "\n\n".join(["\n".join(map(escape_control_characters, summary)), *tables]) + "\n"


def _build_tables(explanation: Explanation) -> list[Table]:
    spans = [_format_span_row(span, index == explanation.failing_span) for index, span in enumerate(explanation.spans)]
    evaluations = [
        [trial_text.format_verifier(row), trial_text.format_evaluation(row)] for row in explanation.evaluations
    ]
    return [
        Table("Spans", ("Span", "Id", "Time", "Tokens in/out", "Cost", "Note"), spans),
        trial_text.build_cost_table(explanation),
        Table(
            "Effects",
            ("Effect", "Id", "Span", "Status", "Attempts", "Duplicates", "Reason"),
            list(map(_format_effect_row, explanation.effects)),
        ),
        Table(
            "Evidence",
            ("Evidence", "Observed (UTC)", "Verifier", "Result", "State", "Detail"),
            list(map(_format_evidence_row, explanation.evidence)),
        ),
        Table("Evaluations", ("Evaluation event", "Result"), evaluations),
    ]


def _format_span_row(span: Row, is_failing: bool) -> list[str]:
    issues = [f"{'FAILING STEP: ' * is_failing}{span['trouble']}"] if span["trouble"] else []
    return [
        "  " * min(span["depth"], _MAX_INDENT_DEPTH) + span["name"],
        span["span_id"],
        trial_text.format_duration(span["duration_ms"]),
        trial_text.format_tokens(span),
        trial_text.format_span_cost(span),
        "; ".join(issues + trial_text.list_span_notes(span)),
    ]


def _format_effect_row(effect: Row) -> list[str]:
    reason = trial_text.EFFECT_REASONS[effect["reason"]]
    return [
        effect["tool"] or "(unnamed tool)",
        effect["effect_id"],
        effect["span_id"] or "",
        effect["status"],
        str(effect["attempts"]),
        str(effect["duplicates"]),
        f"{effect['reason']}: {reason}" if effect["status"] == "unknown" else reason,
    ]


def _format_evidence_row(record: Row) -> list[str]:
    values = (
        trial_text.format_verifier(record),
        trial_text.format_evidence_value(record),
        trial_text.describe_evidence_state(record),
    )
    return [
        trial_text.format_evidence_target(record),
        trial_text.format_time(record["observed_at"]),
        *values,
        record["detail"] or "",
    ]


def _truncate_text(text: str) -> str:
    """Return `text` truncated, so that one long value does not widen every line. `--format json` is complete."""
    return text if len(text) <= _MAX_COLUMN_WIDTH else text[:_MAX_COLUMN_WIDTH] + "…"
