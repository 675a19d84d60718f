"""Selects the renderer of the gate report for a format."""

from pathlib import Path
from typing import TYPE_CHECKING

from outcomegate.core.report_formats import ReportFormat

if TYPE_CHECKING:
    from outcomegate.analyzer.gate.report import Report


FORMAT_SUFFIXES: dict[ReportFormat, str] = {
    "table": ".txt",
    "json": ".json",
    "markdown": ".md",
    "html": ".html",
    "junit": ".xml",
}


def infer_report_format(output: Path | None) -> ReportFormat:
    """Return the format for the suffix of `output`, or `table` if there is none."""
    suffix = output.suffix.lower() if output else None
    return next((name for name, format_suffix in FORMAT_SUFFIXES.items() if format_suffix == suffix), "table")


def render_report(report: Report, report_format: ReportFormat) -> str:
    """Return `report` in `report_format`. Renderers are imported on use, as `--help` imports this module."""
    match report_format:
        case "json":
            return report.model_dump_json(indent=2) + "\n"
        case "table":
            from outcomegate.analyzer.reports.table import render_table

            return render_table(report)
        case "markdown":
            from outcomegate.analyzer.reports.markdown import render_markdown

            return render_markdown(report)
        case "html":
            from outcomegate.analyzer.reports.html import render_html

            return render_html(report)
        case "junit":
            from outcomegate.analyzer.reports.junit import render_junit

            return render_junit(report)
