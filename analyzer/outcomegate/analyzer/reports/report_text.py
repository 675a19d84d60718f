"""The unescaped text of the gate report, which each format escapes and lays out."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from shlex import quote
from typing import NamedTuple

from outcomegate.analyzer.gate.comparison_text import (
    describe_more_trials,
    format_difference,
    format_ratio,
    format_truncated_list,
)
from outcomegate.analyzer.gate.report import (
    AuditedCost,
    Check,
    Comparison,
    CostDriver,
    Interval,
    Report,
    Table,
    VariantReport,
    Verdict,
)
from outcomegate.core.config.gate import CHECK_DEFINITIONS
from outcomegate.core.config.gate_checks import Signal
from outcomegate.core.formatting import (
    UNKNOWN,
    format_fraction,
    format_percent,
    format_timestamp,
    format_usd,
    pluralize,
)

Properties = list[tuple[str, str]]
"""Pairs of a label and its text."""

SIGNAL_COLUMNS: dict[str, Signal | None] = {
    "Variant": None,
    "Quality": "quality",
    "Progress": "progress",
    "Effects verified": "effects",
    "Cost/run": None,
    "Cost/verified outcome": "cost",
    "False success": "false_success",
    "Unverified": "unverified",
    "Gate": None,
}
"""The columns of the signal table, each with the signal whose checks highlight it."""
_MIN_DRIVER_CHANGE = 0.02
_DRIVER_LABELS = {
    "failures": "trials per verified outcome (failures)",
    "calls": "model calls per trial (retries, loops)",
    "tokens": "tokens per call",
    "model": "dollars per million tokens (model, caching)",
    "cost_per_run": "dollars per run",
}


class Finding(NamedTuple):
    """One reason for the report's verdict. `row` is None for a report-level check."""

    status: Verdict
    label: str
    text: str
    row: VariantReport | None = None
    check: Check | None = None


def format_headline(report: Report) -> str:
    """Return the release recommendation of `report`, with the variants that determine it."""
    rows = [row for row in report.variants if row.affects_verdict and row.verdict == report.verdict]
    labels = _format_list([format_row_label(row, report.variants) for row in rows], 3)
    recommendations = {"pass": "Ready to ship", "inconclusive": "Not enough evidence to ship", "fail": "Do not ship"}
    return f"{recommendations[report.verdict]} {labels}".rstrip()


def list_findings(report: Report) -> list[Finding]:
    """Return a finding for each unmet report-level check and each row that affects the verdict, the worst first."""
    findings = [
        Finding(check.status, "Report", check.reason, None, check) for check in report.checks if check.status != "pass"
    ]
    for row in report.variants:
        if row.verdict and row.affects_verdict:
            check = row.find_blocking_check()
            text = check.reason if check else f"all {pluralize(len(row.checks), 'check')} met; {summarize_row(row)}"
            findings.append(Finding(row.verdict, format_row_label(row, report.variants), text, row, check))
    return sorted(findings, key=lambda finding: ("fail", "inconclusive", "pass").index(finding.status))


def format_deployment(row: VariantReport) -> str:
    """Return the service and environment of `row`."""
    return " · ".join(filter(None, (row.service or "(no service)", row.environment)))


def format_row_label(row: VariantReport, all_rows: Sequence[VariantReport]) -> str:
    """Return the variant of `row`, prefixed with its deployment if `all_rows`, in report order, have several."""
    has_one_deployment = format_deployment(all_rows[0]) == format_deployment(all_rows[-1])
    return row.variant if has_one_deployment else f"{format_deployment(row)} · {row.variant}"


def group_by_deployment(rows: Iterable[VariantReport]) -> list[tuple[str, list[VariantReport]]]:
    """Return the title and the rows of each deployment in `rows`, which are in report order."""
    return [(title, list(group)) for title, group in groupby(rows, format_deployment)]


def format_verdict(row: VariantReport) -> str:
    """Return the verdict of `row`, noting whether it is the baseline."""
    return f"{row.verdict or 'not judged'}{' (baseline)' * row.is_baseline}"


def build_signal_table(title: str, rows: Iterable[VariantReport]) -> Table:
    """Return the signal table of `rows`."""
    return Table(title, list(SIGNAL_COLUMNS), [list(format_signals(row).values()) for row in rows])


def format_signals(row: VariantReport) -> dict[str, str]:
    """Return the text of `row` in each of `SIGNAL_COLUMNS`, by column name."""
    quality = row.quality
    projected = f" (projected {format_usd(row.cost.budgeted_usd)})" if isinstance(row.cost, AuditedCost) else ""
    texts = [
        row.variant,
        UNKNOWN if quality.mean is None else f"{quality.mean:.3f} ({quality.graded:,}/{quality.eligible:,})",
        format_fraction(row.progress.advanced, row.progress.active),
        format_fraction(row.effects.verified, row.effects.attempted),
        format_usd(row.cost.per_run_usd),
        format_usd(row.cost.per_verified_outcome_usd) + projected,
        format_fraction(row.completions.false, row.completions.declared),
        f"{row.completions.unverified:,}",
        format_verdict(row),
    ]
    return dict(zip(SIGNAL_COLUMNS, texts, strict=True))


def find_unmet_checks(row: VariantReport, signals: Sequence[Signal | None]) -> list[Check]:
    """Return the checks of `row` that do not pass and that declare one of `signals`."""
    keys = {key for key, definition in CHECK_DEFINITIONS.items() if definition.signal and definition.signal in signals}
    return [check for check in row.checks if check.name in keys and check.status != "pass"]


def summarize_row(row: VariantReport) -> str:
    """Return one line with the trial count, the verified count and the spend of `row`."""
    cost = row.cost
    spend = f"{'' if cost.covered_trials == row.trials else 'at least '}{format_usd(cost.total_usd)} spent"
    return (
        f"{pluralize(row.trials, 'trial')}, {row.outcomes.verified:,} verified; "
        f"{'spend unknown' if cost.total_usd is None else spend}, "
        f"cost known for {format_fraction(cost.covered_trials, row.trials)}"
    )


def list_row_properties(row: VariantReport) -> Properties:
    """Return the counts and intervals that accompany the signals of `row`, omitting counts of zero."""
    completions, outcomes, effects, progress = row.completions, row.outcomes, row.effects, row.progress
    intervals, disagreement = row.intervals, row.quality.disagreement
    properties = {
        "Verified": [
            _format_rate(outcomes.verified, outcomes.judged, "checked or abandoned", intervals.verified_rate),
            _format_counts(outcomes, "unavailable", "missing"),
        ],
        "False success": [
            _format_rate(completions.false, completions.checked, "checked", intervals.checked_false_success_rate)
        ],
        "Not declared": [_format_counts(completions, "waiting", "abandoned", "overdue", "open")],
        "Effects": [
            _format_rate(effects.verified, effects.attempted, "verified", intervals.effect_integrity),
            _format_counts(effects, "failed", "unknown", "denied", "duplicate"),
        ],
        "Progress": [
            _format_rate(progress.advanced, progress.active, "advanced", intervals.progress),
            _format_counts(progress, "waiting", "stale"),
        ],
        "Graders": [f"differ by {disagreement:.3f} on average" if disagreement is not None else ""],
        "Cost": _describe_cost(row),
        "Repeats": _describe_pass_k(row),
    }
    return [(label, "; ".join(filter(None, texts))) for label, texts in properties.items() if any(texts)]


def describe_pairing(comparison: Comparison) -> str:
    """Return whether `comparison` is paired, and over how many tasks."""
    if not comparison.paired:
        return "unpaired, for lack of task ids"
    excluded = f", leaving out {pluralize(comparison.trials_without_task, 'trial')} with no task id"
    return f"paired over {pluralize(comparison.tasks, 'task')}{excluded if comparison.trials_without_task else ''}"


def list_comparison_properties(comparison: Comparison) -> Properties:
    """Return the pairing, the rate difference, the cost ratios and the cost drivers of `comparison`."""
    rate_text = format_difference(comparison.verified_rate)
    if comparison.more_trials:
        rate_text += f"; {describe_more_trials(comparison.more_trials)}"
    properties = [
        (f"Against {comparison.baseline}", describe_pairing(comparison)),
        ("Verified rate", rate_text),
        ("Cost per verified outcome", format_ratio(comparison.cost_per_verified_outcome)),
    ]
    if comparison.projected_cost_per_outcome:
        properties.append(("Projected cost per outcome", format_ratio(comparison.projected_cost_per_outcome)))
    return properties + [("Cost driver", text) for text in describe_cost_drivers(comparison)]


def describe_cost_drivers(comparison: Comparison) -> list[str]:
    """Return a line for each cost driver of `comparison` that changed by at least `_MIN_DRIVER_CHANGE`."""
    drivers = comparison.cost_drivers
    return [_describe_cost_driver(driver) for driver in drivers if abs(driver.ratio - 1) >= _MIN_DRIVER_CHANGE]


def format_violating_trials(check: Check) -> str:
    """Return the first ids of the trials that violate `check`, and how many more there are."""
    return format_truncated_list(check.trials, check.trial_count)


def list_hints(check: Check) -> list[str]:
    """Return the lines that name the violating trials of `check` and the command to inspect them."""
    hints = {"trials": format_violating_trials(check), "see": suggest_command(check)}
    return [f"{label}: {text}" for label, text in hints.items() if text]


def suggest_command(check: Check) -> str | None:
    """Return the shell command that shows the violations of `check`, or None if there is none."""
    if (definition := CHECK_DEFINITIONS.get(check.name)) and definition.command:
        return definition.command
    if check.trials:
        return f"outcomegate explain {'-- ' * check.trials[0].startswith('-')}{quote(check.trials[0])}"
    return None


def format_window(report: Report) -> str:
    """Return the time window of `report`."""
    bounds = (("from", report.selection.since), ("until", report.selection.until))
    return " ".join(f"{label} {format_timestamp(time)}" for label, time in bounds if time) or "all time"


def list_provenance(report: Report) -> Properties:
    """Return the selection, policy, prices, verifiers and revisions from which `report` was computed."""
    selection = report.selection
    filters = {
        "variant": ", ".join(selection.variants),
        "service": selection.service,
        "environment": selection.environment,
        "trial ids starting": selection.trial_prefix,
        "baseline": selection.baseline,
    }
    sources = [source for row in report.variants for source in row.verifiers]
    verifiers, graders = (
        {
            f"{source.name or '(unnamed)'} {source.version or ''}".strip()
            for source in sources
            if (source.kind == "quality") == is_grader
        }
        for is_grader in (False, True)
    )
    revisions = [f"{row.variant} at {_format_list(row.revisions, 3)}" for row in report.variants if row.revisions]
    properties = [
        ("Schedule", report.schedule),
        ("Window", format_window(report)),
        ("Selected", "; ".join(f"{name} {value}" for name, value in filters.items() if value)),
        ("Policy", report.policy_hash),
        ("Policy file", report.policy_file),
        ("Prices", report.price_catalogue),
        ("Verifiers", _format_list(sorted(verifiers), 20) or "none"),
        ("Graders", _format_list(sorted(graders), 20)),
        ("Revisions", _format_list(revisions, 20) or "not reported"),
        ("Issued", format_timestamp(report.issued_at)),
    ]
    return [(label, text) for label, text in properties if text]


def align_properties(properties: Properties) -> list[str]:
    """Return an indented line for each of `properties`, with the texts in one column."""
    width = max((len(label) for label, _ in properties), default=0)
    return [f"  {label:{width}}  {text}" for label, text in properties]


def _format_list(names: Sequence[str], max_count: int) -> str:
    return format_truncated_list(names[:max_count], len(names))


def _format_counts(counts: object, *field_names: str) -> str:
    return ", ".join(f"{count:,} {name}" for name in field_names if (count := getattr(counts, name)))


def _format_rate(numerator: int, denominator: int, label: str, interval: Interval | None) -> str:
    if not denominator:
        return ""
    bounds = f" (95%: {format_percent(interval.low)} to {format_percent(interval.high)})" if interval else ""
    return f"{format_fraction(numerator, denominator)} {label}, {format_percent(numerator / denominator)}{bounds}"


def _format_amount(usd: float | None, label: str, interval: Interval | None) -> str:
    bounds = f" (95%: {format_usd(interval.low)} to {format_usd(interval.high)})" if interval else ""
    return "" if usd is None else f"{format_usd(usd)} {label}{bounds}"


def _describe_cost(row: VariantReport) -> list[str]:
    cost, intervals = row.cost, row.intervals
    projected = cost.budgeted_usd if isinstance(cost, AuditedCost) else None
    return [
        _format_amount(cost.per_verified_outcome_usd, "per verified outcome", intervals.cost_per_verified_outcome_usd),
        _format_amount(
            projected, "per outcome, projected from the audited sample", intervals.projected_per_outcome_usd
        ),
        f"{format_percent((cost.estimated_usd or 0) / cost.total_usd)} estimated" if cost.total_usd else "",
        pluralize(cost.unpriced_calls, "unpriced call") if cost.unpriced_calls else "",
    ]


def _describe_pass_k(row: VariantReport) -> list[str]:
    if len(row.pass_at_k) < 2:
        return []
    k = str(len(row.pass_at_k))
    estimates = {"pass@1": row.pass_at_k["1"], f"pass@{k}": row.pass_at_k[k], f"pass^{k}": row.pass_hat_k[k]}
    return [f"{label} {format_percent(value)}" for label, value in estimates.items()]


def _describe_cost_driver(driver: CostDriver) -> str:
    before, after = (f"{value:,.0f}" if value >= 100 else f"{value:.3g}" for value in (driver.baseline, driver.variant))
    if driver.name in ("model", "cost_per_run"):
        before, after = format_usd(driver.baseline), format_usd(driver.variant)
    return f"{driver.ratio:.2f}x from {_DRIVER_LABELS[driver.name]}, {before} to {after}"
