"""Renders the gate report for a terminal."""

from collections.abc import Iterable

from outcomegate.analyzer.gate.report import Report, Table, VariantReport
from outcomegate.analyzer.reports import report_text
from outcomegate.core.formatting import escape_control_characters
from outcomegate.core.text_tables import format_table


def render_table(report: Report) -> str:
    """Return `report` as aligned text, whose last line is the verdict."""
    blocks = []
    for title, rows in report_text.group_by_deployment(report.variants):
        blocks.append(format_titled_table(report_text.build_signal_table(title, rows)))
        blocks += [_join_lines(_describe_row(row)) for row in rows]
        for row in rows:
            if row.comparison:
                properties = report_text.list_comparison_properties(row.comparison)
                blocks.append(_join_lines([f"{row.variant}, compared", *report_text.align_properties(properties)]))
    blocks += [
        *map(format_titled_table, report.build_tables()),
        _join_lines(f"{label}: {text}" for label, text in report_text.list_provenance(report)),
        _join_lines(f"{check.status}: {check.reason}" for check in report.checks),
        f"Gate: {report.verdict}",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def format_titled_table(table: Table) -> str:
    """Return `table` as aligned text below its title."""
    return f"{escape_control_characters(table.title)}\n{format_table(table.column_names, table.rows)}"


def _join_lines(lines: Iterable[str]) -> str:
    return "\n".join(map(escape_control_characters, lines))


def _describe_row(row: VariantReport) -> list[str]:
    lines = [f"{row.variant}: {report_text.summarize_row(row)}"]
    if blocking_check := row.find_blocking_check():
        lines.append(f"  {blocking_check.status}: {blocking_check.reason}")
        lines += [f"    {hint}" for hint in report_text.list_hints(blocking_check)]
    lines += [
        f"  also {check.status}: {check.reason}"
        for check in row.checks
        if check.status != "pass" and check is not blocking_check
    ]
    return lines + report_text.align_properties(report_text.list_row_properties(row))
