"""Renders the gate report as a message for a Slack incoming webhook."""

import html
from typing import Any

from outcomegate.analyzer.gate.report import Report
from outcomegate.analyzer.reports import report_text
from outcomegate.core.formatting import escape_control_characters, format_timestamp

# Slack rejects a message of over 50 blocks, a header of over 150 characters and a section of over 3,000.
_MAX_LINES = 10
_MAX_LINE_LENGTH = 280
_MAX_HEADER_LENGTH = 150


def build_slack_message(report: Report) -> dict[str, Any]:
    """Return the webhook body for `report`. Its blocks are `plain_text`, so a name cannot become a mention or link."""
    title = f"{report.schedule}: {report.verdict.upper()}. {report_text.format_headline(report)}"
    signals = [
        f"{report_text.format_row_label(row, report.variants)}: "
        + ", ".join(f"{name.lower()} {text}" for name, text in list(report_text.format_signals(row).items())[1:])
        for row in report.variants
    ]
    sections = [
        [f"{finding.status.upper()} {finding.label}: {finding.text}" for finding in report_text.list_findings(report)],
        signals,
        [
            f"Revised until {format_timestamp(window.until)}: was {window.was}, now {window.now}"
            for window in report.revised_windows
        ],
        [f"Window: {report_text.format_window(report)}. Policy {report.policy_hash}."],
        [f"Policy file: {report.policy_file}"] if report.policy_file else [],
    ]
    return {
        "text": html.escape(_truncate_text(title, _MAX_LINE_LENGTH), quote=False),
        "mrkdwn": False,
        "blocks": [
            _build_block("header", _truncate_text(title, _MAX_HEADER_LENGTH)),
            *(_build_block("section", _join_first_lines(lines)) for lines in sections if lines),
        ],
    }


def _join_first_lines(lines: list[str]) -> str:
    overflow = [f"and {len(lines) - _MAX_LINES:,} more"] if len(lines) > _MAX_LINES else []
    return "\n".join([_truncate_text(line, _MAX_LINE_LENGTH) for line in lines[:_MAX_LINES]] + overflow)


def _truncate_text(text: str, max_length: int) -> str:
    text = escape_control_characters(text)
    return text if len(text) <= max_length else text[: max_length - 1] + "…"


def _build_block(block_type: str, text: str) -> dict[str, Any]:
    return {"type": block_type, "text": {"type": "plain_text", "text": text, "emoji": False}}
