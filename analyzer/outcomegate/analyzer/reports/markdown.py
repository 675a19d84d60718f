"""Renders the gate report as Markdown, for a pull request or a job summary."""

import html
import re

from outcomegate.analyzer.gate.report import Report, Table, VariantReport
from outcomegate.analyzer.reports import report_text
from outcomegate.analyzer.reports.charts import select_chart_rows
from outcomegate.core.formatting import escape_control_characters

_ICONS = {"pass": "✅", "inconclusive": "⚠️", "fail": "❌"}
_SYNTAX_PATTERN = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|#$", re.IGNORECASE)
_MENTION_PATTERN = re.compile(r"@(?=[^\W\d])|#(?=\d)")


def render_markdown(report: Report) -> str:
    """Return `report` as GitHub Flavored Markdown."""
    blocks = [
        f"## {_ICONS[report.verdict]} Gate: {report.verdict}. {_escape_text(report_text.format_headline(report))}",
        "\n".join(
            f"- {_ICONS[finding.status]} **{_escape_text(finding.label)}**: {_escape_text(finding.text)}"
            for finding in report_text.list_findings(report)
        ),
        *(
            _render_table(report_text.build_signal_table(title, rows))
            for title, rows in report_text.group_by_deployment(report.variants)
        ),
    ]
    detailed_rows = select_chart_rows(report.variants)  # A pull request comment is limited to 65,536 characters.
    for row in detailed_rows:
        if row.comparison:
            blocks += [
                f"### {_escape_text(report_text.format_row_label(row, report.variants))}",
                _render_properties(report_text.list_comparison_properties(row.comparison)),
            ]
    blocks += [*map(_render_table, report.build_tables()), *(_render_details(row, report) for row in detailed_rows)]
    if len(detailed_rows) < len(report.variants):
        blocks.append(f"Details are shown for {len(detailed_rows)} of {len(report.variants):,} variants.")
    blocks.append(_render_properties(report_text.list_provenance(report)))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _render_details(row: VariantReport, report: Report) -> str:
    label = report_text.format_row_label(row, report.variants)
    title = f"{label}: {report_text.format_verdict(row)}; {report_text.summarize_row(row)}"
    check_rows = [
        (
            f"{_ICONS[check.status]} {check.status}",
            check.stage,
            check.reason,
            report_text.format_violating_trials(check),
        )
        for check in row.checks
    ]
    blocks = [
        f"<details{' open' * (row.affects_verdict and row.verdict != 'pass')}><summary>",
        f"Variant {_escape_text(title)}",
        "</summary>",
        _render_properties(report_text.list_row_properties(row)),
        _render_table(Table("", ("Check", "Stage", "Found", "Trials"), check_rows)) if check_rows else "",
        "</details>",
    ]
    return "\n\n".join(filter(None, blocks))


def _render_table(table: Table) -> str:
    lines = [f"| {' | '.join(map(_escape_text, values))} |" for values in (table.column_names, *table.rows)]
    lines.insert(1, "|---" * len(table.column_names) + "|")
    return "\n".join([f"### {_escape_text(table.title)}\n", *lines] if table.title else lines)


def _render_properties(properties: report_text.Properties) -> str:
    return "\n".join(f"- {_escape_text(label)}: {_escape_text(text)}" for label, text in properties)


def _escape_text(text: str) -> str:
    """Return `text` with markup, formulas and links escaped. A word joiner stops @name and #12 from notifying."""
    escaped = html.escape(_SYNTAX_PATTERN.sub(r"\\\g<0>", escape_control_characters(text).strip()), quote=False)
    return _MENTION_PATTERN.sub(r"\g<0>&NoBreak;", escaped)
