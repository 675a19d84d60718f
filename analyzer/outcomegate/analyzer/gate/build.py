"""Builds the gate report for a selection."""

import math
from datetime import timedelta
from typing import Any, get_args

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.gate.baseline_checks import evaluate_baseline_checks
from outcomegate.analyzer.gate.checks import evaluate_declared_checks
from outcomegate.analyzer.gate.comparison import (
    COST,
    COST_DRIVER_COLUMNS,
    PROJECTED_COST,
    BaselineComparison,
    ComparisonSamples,
    CostColumns,
)
from outcomegate.analyzer.gate.measurements import Measurements, build_measurements_sql, parse_measurements
from outcomegate.analyzer.gate.presence_checks import evaluate_presence_checks
from outcomegate.analyzer.gate.report import AuditedCost, Interval, Intervals, Report, VariantReport
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.gate.selection_queries import SelectedTrials
from outcomegate.analyzer.gate.tasks import TaskTotals, read_task_totals
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.analyzer.pricing.rates import CATALOGUE_VERSION
from outcomegate.analyzer.statistics.estimators import estimate_pass_at_k, estimate_pass_hat_k
from outcomegate.analyzer.statistics.intervals import estimate_cost_per_outcome, estimate_rate
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.config.gate import CHECK_DEFINITIONS, Gate
from outcomegate.core.config.gate_checks import (
    EFFECT_INTEGRITY,
    FALSE_SUCCESS_RATE,
    PROGRESS_RATE,
    VERIFIED_RATE,
    Rate,
    Stage,
)
from outcomegate.core.config.gate_limits import BASELINE

MAX_LISTED_TRIALS = 10
_MAX_LISTED_TASKS = 5
_MAX_TASKS_GROUPED_IN_SQL = 50_000
_MIN_PERIODS, _MAX_PERIODS, _TRIALS_PER_PERIOD = 8, 40, 20
_PERIOD_MINUTES = (1, 5, 15, 60, 6 * 60, 24 * 60)
_INTERVAL_COLUMNS: dict[str, Rate | CostColumns] = {
    "verified_rate": VERIFIED_RATE,
    "checked_false_success_rate": FALSE_SUCCESS_RATE,
    "effect_integrity": EFFECT_INTEGRITY,
    "progress": PROGRESS_RATE,
    "cost_per_verified_outcome_usd": COST,
}

ReportRows = dict[int, VariantReport]
"""The rows of a report by `row_key`, in report order."""


def build_report(session: Session, selection: Selection) -> Report:
    """Return the report on the trials in `selection`, under the policy of `session`."""
    policy, selected = session.policy, SelectedTrials(session, selection)
    evidence_counts = _count_evidence(session, selection)
    signals_sql = read_sql(__package__, "signals").replace("$measurements", build_measurements_sql())
    signals = {row["row_key"]: row for row in selected.fetch_table(signals_sql, **evidence_counts).to_pylist()}
    gates = {key: policy.resolve_for_service(row["service"]).gate for key, row in signals.items()}
    measurements = {
        key: parse_measurements(row["measurements"], is_audited=gates[key].is_audited) for key, row in signals.items()
    }
    rows = _build_rows(signals, selected, gates, policy, selection.baseline) if signals else {}
    task_totals = read_task_totals(
        selected,
        _list_task_columns(gates, selection.baseline),
        group_in_sql=sum(row["approximate_task_count"] for row in signals.values()) < _MAX_TASKS_GROUPED_IN_SQL,
    )
    baselines = _compare_with_baselines(selected, rows, task_totals, measurements)
    for key, row in rows.items():
        row.intervals = _estimate_intervals(row, task_totals[key].independent_units)
        task_counts = task_totals[key].count_tasks()
        row.pass_at_k, row.pass_hat_k = estimate_pass_at_k(task_counts), estimate_pass_hat_k(task_counts)
        baseline = baselines.get(key)
        row.comparison = baseline.summary if baseline else None
        if row.verdict:
            checks = evaluate_declared_checks(row, measurements[key], gates[key], baseline)
            if not row.is_baseline:
                checks += evaluate_baseline_checks(gates[key], selection.baseline, baseline)
            row.checks = sorted(checks, key=lambda check: get_args(Stage).index(check.stage))
    _attach_violating_trials(selected, rows)
    report = Report(
        unmatched_evidence=evidence_counts["unmatched_evidence_count"],
        issued_at=session.now,
        selection=selection,
        policy_hash=policy.compute_hash(),
        price_catalogue=CATALOGUE_VERSION,
        checks=evaluate_presence_checks(session, selection, rows.values()),
        variants=list(rows.values()),
    )
    report.compute_verdicts()
    return report


def _count_evidence(session: Session, selection: Selection) -> dict[str, int]:
    """Return the counts of unmatched and of all effective records in the window, as parameters of `signals.sql`."""
    select = "select count(*) filter (unmatched) as unmatched_evidence_count, count(*) as evidence_count"
    if prefix := selection.trial_prefix:
        condition = f"{selection.build_window_condition('observed_at')} and starts_with(trial_id, $prefix)"
        return session.fetch_rows(f"{select} from evidence where stands and {condition}", {"prefix": prefix})[0]
    condition = selection.build_window_condition("observed_time")
    return session.fetch_rows(f"{select} from evidence_links where stands and {condition}")[0]


def _build_rows(
    signals: dict[int, dict[str, Any]],
    selected: SelectedTrials,
    gates: dict[int, Gate],
    policy: AnalysisPolicy,
    baseline_name: str | None,
) -> ReportRows:
    """Return the report rows for `signals`, without their intervals, comparisons and checks."""
    min_start = min(row["min_start_time"] for row in signals.values())
    max_start = max(row["max_start_time"] for row in signals.values())
    period = _select_trend_period(max_start - min_start, max(row["trials"] for row in signals.values()))
    trends = selected.fetch_by_row_key(read_sql(__package__, "trend"), period_seconds=int(period.total_seconds()))
    model_costs, verifiers, revisions = (
        selected.fetch_by_row_key(read_sql(__package__, name)) for name in ("model_costs", "verifiers", "revisions")
    )
    rows = {}
    for key, fields in signals.items():
        cost = fields["cost"] | {"by_model": model_costs[key]}
        if not gates[key].is_audited:
            del cost["projected_per_outcome_usd"]
        other_fields = {
            "verdict": "inconclusive" if policy.is_gated(fields["service"]) else None,
            "is_baseline": fields["variant"] == baseline_name,
            "cost": cost,
            "trend": trends[key],
            "verifiers": verifiers[key],
            "revisions": [row["revision"] for row in revisions[key]],
        }
        rows[key] = VariantReport.model_validate(fields | other_fields)
    return rows


def _select_trend_period(time_range: timedelta, trial_count: int) -> timedelta:
    """Return one of `_PERIOD_MINUTES`, or whole weeks. A low `trial_count` divides `time_range` into fewer periods."""
    min_period = time_range / min(max(trial_count / _TRIALS_PER_PERIOD, _MIN_PERIODS), _MAX_PERIODS)
    whole_weeks = timedelta(weeks=math.ceil(min_period / timedelta(weeks=1)))
    periods = (timedelta(minutes=minutes) for minutes in _PERIOD_MINUTES)
    return next((period for period in periods if period >= min_period), whole_weeks)


def _list_task_columns(gates: dict[int, Gate], baseline_name: str | None) -> set[str]:
    """Return only the columns that the report reads, since each is summed for up to a million tasks."""
    column_groups: list[tuple[str, ...]] = [*_INTERVAL_COLUMNS.values(), COST_DRIVER_COLUMNS if baseline_name else ()]
    for gate in gates.values():
        if gate.is_audited:
            column_groups.append(PROJECTED_COST)
        column_groups += [
            definition.baseline_rate or ()
            for key, definition in CHECK_DEFINITIONS.items()
            if getattr(gate, key) == BASELINE
        ]
    return {column for columns in column_groups for column in columns}


def _estimate_intervals(row: VariantReport, units: TaskTotals) -> Intervals:
    projected = {"projected_per_outcome_usd": PROJECTED_COST} if isinstance(row.cost, AuditedCost) else {}
    intervals = {}
    for name, columns in (_INTERVAL_COLUMNS | projected).items():
        values = [units[column] for column in columns]
        if estimate := estimate_rate(*values) if isinstance(columns, Rate) else estimate_cost_per_outcome(*values):
            intervals[name] = Interval(low=estimate.low, high=estimate.high)
    return Intervals(**intervals)


def _compare_with_baselines(
    selected: SelectedTrials,
    rows: ReportRows,
    task_totals: dict[int, TaskTotals],
    measurements: dict[int, Measurements],
) -> dict[int, BaselineComparison]:
    """Return each candidate row's comparison with the baseline row of its service and environment.

    If there is none, and the report has just one baseline row, that row is used provided that they share a task.
    """
    baseline_keys = {row.deployment_key: key for key, row in rows.items() if row.is_baseline}
    fallback_key = next(iter(baseline_keys.values())) if len(baseline_keys) == 1 else None
    pairs = {}
    for key, row in rows.items():
        baseline_key = baseline_keys.get(row.deployment_key, fallback_key)
        if not row.is_baseline and baseline_key is not None:
            samples = ComparisonSamples(task_totals[key], task_totals[baseline_key])
            if row.deployment_key in baseline_keys or (samples.has_task_ids and samples.shared_task_count):
                pairs[key] = baseline_key, samples, samples.skipped_task_keys[:_MAX_LISTED_TASKS].tolist()
    task_ids = _fetch_task_ids(selected, {task_key for _, _, task_keys in pairs.values() for task_key in task_keys})
    return {
        key: BaselineComparison(
            measurements[baseline_key],
            samples,
            samples.build_summary(rows[baseline_key].variant, is_audited=isinstance(rows[key].cost, AuditedCost)),
            sorted(task_ids[task_key] for task_key in task_keys),
        )
        for key, (baseline_key, samples, task_keys) in pairs.items()
    }


def _fetch_task_ids(selected: SelectedTrials, task_keys: set[int]) -> dict[int, str]:
    if not task_keys:
        return {}
    sql = f"select distinct task_key, task_id from trial_counts where task_key in {(*task_keys,)}"
    return {row["task_key"]: row["task_id"] for row in selected.fetch_table(sql).to_pylist()}


def _attach_violating_trials(selected: SelectedTrials, rows: ReportRows) -> None:
    """Set `trials` and `trial_count` of each check that does not pass, with one query for all `rows`."""
    violations = [
        (key, check, check.condition)
        for key, row in rows.items()
        for check in row.checks
        if check.status != "pass" and check.condition
    ]
    if not violations:
        return
    conditions = {condition for _, _, condition in violations}
    aliases = {condition: f"violation_{index}" for index, condition in enumerate(conditions)}
    columns = (
        f"(count(*) filter ({condition}), min(trial_id, {MAX_LISTED_TRIALS}) filter ({condition}))"
        f"::struct(trial_count bigint, trial_ids varchar[]) as {alias}"
        for condition, alias in aliases.items()
    )
    results = selected.fetch_by_row_key(f"select row_key, {', '.join(columns)} from trial_counts group by row_key")
    for key, check, condition in violations:
        result = results[key][0][aliases[condition]]
        check.trial_count, check.trials = result["trial_count"], result["trial_ids"] or []
