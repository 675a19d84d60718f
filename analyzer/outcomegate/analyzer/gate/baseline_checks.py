"""The checks that measure a variant's comparison with its baseline instead of a metric of its trials."""

from outcomegate.analyzer.gate.comparison import BaselineComparison
from outcomegate.analyzer.gate.comparison_text import (
    NO_BASELINE_MESSAGE,
    describe_more_trials,
    format_difference,
    format_truncated_list,
)
from outcomegate.analyzer.gate.report import Check, Verdict
from outcomegate.core.config.gate import Gate
from outcomegate.core.config.gate_checks import UNSUCCESSFUL_TRIALS, VERIFIED_RATE
from outcomegate.core.formatting import format_percent, pluralize


def evaluate_baseline_checks(gate: Gate, baseline_name: str | None, baseline: BaselineComparison | None) -> list[Check]:
    """Return the checks of a candidate row. `baseline` is None if `baseline_name` has no row to compare it with."""
    checks = []
    if baseline_name:
        checks.append(_check_skipped_tasks(baseline_name, baseline))
    if baseline:
        checks.append(_check_verified_rate_drop(None, baseline))
    if gate.max_verified_rate_drop is not None:
        checks.append(_check_verified_rate_drop(gate.max_verified_rate_drop, baseline))
    return checks


def _check_skipped_tasks(baseline_name: str, baseline: BaselineComparison | None) -> Check:
    skipped_count = baseline.summary.skipped_tasks if baseline else None
    if baseline is None:
        reason = f"the baseline {baseline_name} has no trials in this service and environment"
    elif skipped_count:
        task_ids = format_truncated_list(baseline.skipped_task_ids, skipped_count)
        reason = f"skipped {pluralize(skipped_count, 'task')} that {baseline_name} ran: {task_ids}"
    elif baseline.summary.paired:
        reason = f"ran every task that {baseline_name} ran"
    else:
        reason = f"compared with {baseline_name} unpaired, for lack of task ids"
    status: Verdict = "pass" if skipped_count == 0 else "inconclusive"
    return Check(stage="coverage", name="baseline_tasks", status=status, value=skipped_count, limit=0, reason=reason)


def _check_verified_rate_drop(limit: float | None, baseline: BaselineComparison | None) -> Check:
    """Return a check that fails if the whole interval of the drop exceeds `limit`, or zero if `limit` is None.

    With a `limit`, an interval that contains it is inconclusive. Without one, such an interval passes.
    """
    if limit is None:
        name, limit_text = "verified_rate_drop", "no demonstrable drop is allowed"
    else:
        name = "max_verified_rate_drop"
        limit_text = f"{name} is {format_percent(limit, limit).removesuffix('%')} points"
    max_drop = limit or 0
    check = Check(
        stage="floors", name=name, status="inconclusive", value=None, limit=max_drop, reason=NO_BASELINE_MESSAGE
    )
    if baseline and (estimate := baseline.samples.estimate_difference(VERIFIED_RATE)):
        # Unary minus would turn a difference of zero into -0.0 in the JSON.
        check.value, check.condition = 0 - estimate.value, UNSUCCESSFUL_TRIALS
        check.reason = f"verified rate against {baseline.summary.baseline}: "
        check.reason += format_difference(baseline.summary.verified_rate, -max_drop)
        min_excess, max_excess = (round(-bound - max_drop, 12) for bound in (estimate.high, estimate.low))
        if min_excess > 0:
            check.status = "fail"
        elif limit is None or max_excess <= 0:
            check.status = "pass"
        elif more_trials := baseline.samples.estimate_more_trials(estimate, -limit):
            check.more_trials = more_trials
            check.reason += f"; {describe_more_trials(more_trials)}"
    elif baseline:
        check.reason = f"no task was checked under both this variant and {baseline.summary.baseline}"
    check.reason += f" ({limit_text})"
    return check
