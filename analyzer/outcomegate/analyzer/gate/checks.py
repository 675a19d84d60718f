"""Evaluates the declared checks of one report row against the limits of its policy."""

from typing import NamedTuple

from outcomegate.analyzer.gate.comparison import BaselineComparison
from outcomegate.analyzer.gate.comparison_text import NO_BASELINE_MESSAGE, format_difference, format_ratio
from outcomegate.analyzer.gate.measurements import Measurement, Measurements, format_limit
from outcomegate.analyzer.gate.report import Check, Difference, VariantReport, Verdict
from outcomegate.core.config.gate import Gate
from outcomegate.core.config.gate_checks import COST_COVERAGE, CheckDefinition, CostPerOutcome, Direction, Rate
from outcomegate.core.config.gate_limits import BASELINE, parse_percentage
from outcomegate.core.formatting import compare_to_limit, format_percent, pluralize


class _CheckOutcome(NamedTuple):
    status: Verdict
    value: float | None
    limit: float | None
    message: str


def evaluate_declared_checks(
    row: VariantReport, measurements: Measurements, gate: Gate, baseline: BaselineComparison | None
) -> list[Check]:
    """Return a check of `row` for each of its `measurements` that has a limit in `gate`.

    `baseline` is None for the baseline's row, and for a row that has no baseline.
    """
    return [
        _evaluate_check(key, measurement, row, gate, baseline)
        for key, measurement in measurements.items()
        if getattr(gate, key) is not None
        and (measurement.value is not None or measurement.definition.no_data_message is not None)
    ]


def _evaluate_check(
    key: str, measurement: Measurement, row: VariantReport, gate: Gate, baseline: BaselineComparison | None
) -> Check:
    definition = measurement.definition
    setting: float | str = getattr(gate, key)
    if setting == BASELINE:
        status, value, limit, message = _compare_to_baseline(key, measurement, row, baseline)
    else:
        status, value, limit, message = _compare_to_fixed_limit(measurement, setting)
    condition, more_trials = definition.violation, None
    if isinstance(definition.metric, CostPerOutcome) and not _has_cost_coverage(row, gate, baseline):
        status, condition = "inconclusive", "not cost_covered"
        message = f"the cost of only {row.cost.covered_trials:,} of {pluralize(row.trials, 'trial')} is known"
    elif definition.zero_message and status == "pass" and value == 0:
        status, message = "inconclusive", definition.zero_message
    elif definition.reports_shortfall and status != "pass" and value is not None and limit is not None:
        more_trials = int(limit - value)
        message += f", {more_trials:,} too few"
    return Check(
        stage=definition.stage,
        name=key,
        status=status,
        value=value,
        limit=limit,
        reason=f"{message} ({key} is {format_limit(setting, definition.unit)})",
        condition=condition and condition.replace("$limit", "null" if limit is None else repr(limit)),
        more_trials=more_trials,
    )


def _compare_to_fixed_limit(measurement: Measurement, setting: float | str) -> _CheckOutcome:
    """Return the outcome for `setting`, which is a number, or a percentage of the measurement's total."""
    value = measurement.value
    if isinstance(setting, str):
        limit, message = parse_percentage(setting) or 0, measurement.format_message()
        if value is not None:
            value /= max(measurement.total, 1)
            message += f", {format_percent(value, limit)} of {measurement.total:,}"
    else:
        limit, message = setting, measurement.format_message(setting)
    is_violated = None if value is None else _violates_limit(value, limit, measurement.definition.direction)
    return _CheckOutcome(_get_status(measurement.definition, is_violated), value, limit, message)


def _compare_to_baseline(
    key: str, measurement: Measurement, row: VariantReport, baseline: BaselineComparison | None
) -> _CheckOutcome:
    """Return the outcome for the limit "baseline". The reported limit is the baseline's value."""
    definition, value, message = measurement.definition, measurement.value, measurement.format_message()
    if row.is_baseline or value is None:
        return _CheckOutcome("inconclusive" if value is None else "pass", value, value, message)
    if baseline is None:
        return _CheckOutcome("inconclusive", value, None, f"{message}, and {NO_BASELINE_MESSAGE}")
    if isinstance(definition.metric, CostPerOutcome):
        ratio = baseline.summary.projected_cost_per_outcome or baseline.summary.cost_per_verified_outcome
        is_worse = False if not value else None if ratio.low is None else ratio.low > 1
        interval_text = format_ratio(ratio)
    else:
        is_worse, interval_text = _compare_rates(definition.baseline_rate, definition.direction, baseline)
    message += f"; against {baseline.summary.baseline}: {interval_text}"
    return _CheckOutcome(_get_status(definition, is_worse), value, baseline.measurements[key].value, message)


def _compare_rates(rate: Rate | None, direction: Direction, baseline: BaselineComparison) -> tuple[bool | None, str]:
    """Return whether the whole interval of the difference in `rate` is worse than zero, and the interval as text.

    The first result is None if there is no interval.
    """
    estimate = baseline.samples.estimate_difference(rate) if rate else None
    if estimate is None:
        return None, "nothing to compare"
    is_worse = all(_violates_limit(bound, 0, direction) for bound in (estimate.low, estimate.high))
    return is_worse, format_difference(Difference(difference=estimate.value, low=estimate.low, high=estimate.high))


def _has_cost_coverage(row: VariantReport, gate: Gate, baseline: BaselineComparison | None) -> bool:
    if gate.min_cost_coverage != BASELINE:
        return not _violates_limit(row.cost.coverage or 0, gate.min_cost_coverage, "min")
    return _compare_rates(COST_COVERAGE, "min", baseline)[0] is False if baseline else row.is_baseline


def _violates_limit(value: float, limit: float, direction: Direction) -> bool:
    return compare_to_limit(value, limit) == (1 if direction == "max" else -1)


def _get_status(definition: CheckDefinition, is_violated: bool | None) -> Verdict:
    """Return the check's status. A violated coverage check means missing evidence, so it is inconclusive."""
    if is_violated is None or (is_violated and definition.stage == "coverage"):
        return "inconclusive"
    return "fail" if is_violated else "pass"
