"""Compares a candidate variant's task totals with its baseline's."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from outcomegate.analyzer.gate.measurements import Measurements
from outcomegate.analyzer.gate.report import Comparison, CostDriver, Difference, Ratio
from outcomegate.analyzer.gate.tasks import TaskTotals
from outcomegate.analyzer.statistics import intervals
from outcomegate.analyzer.statistics.intervals import Estimate
from outcomegate.core.config.gate_checks import VERIFIED_RATE, Rate


class CostColumns(NamedTuple):
    """The columns of `trial_counts` for a cost per outcome, which is (cost / runs) / (verified / attempted)."""

    cost: str
    runs: str
    verified: str
    attempted: str


COST = CostColumns("covered_usd", "covered", "covered_verified", "covered")
PROJECTED_COST = CostColumns("covered_usd", "covered_declared", "covered_verified", "covered_checked")
COST_DRIVER_COLUMNS = ("covered_metered", "covered_calls", "covered_tokens")


class ComparisonSamples:
    """The samples of a candidate and its baseline.

    They are paired by task, unless over half of either side's trials have no task id, or both ran only the same task.
    """

    def __init__(self, candidate: TaskTotals, baseline: TaskTotals) -> None:
        sides = candidate, baseline
        candidate_indices, baseline_indices = (np.flatnonzero(side.columns["has_task_id"]) for side in sides)
        candidate_keys = candidate.columns["task_key"][candidate_indices]
        baseline_keys = baseline.columns["task_key"][baseline_indices]
        nearest_indices = np.searchsorted(candidate_keys, baseline_keys).clip(max=len(candidate_keys) - 1)
        if len(candidate_keys):
            is_shared = candidate_keys[nearest_indices] == baseline_keys
        else:
            is_shared = np.zeros(len(baseline_keys), dtype=bool)
        counts_without_task = [int(side["trial_count"][~side.columns["has_task_id"]].sum()) for side in sides]

        self.shared_task_count = int(is_shared.sum())
        self.skipped_task_keys = baseline_keys[~is_shared] if len(candidate_keys) else baseline_keys[:0]
        """The keys of the baseline's tasks that the candidate did not run."""
        self.trials_without_task = sum(counts_without_task)
        self.has_task_ids = all(
            2 * count <= side["trial_count"].sum() for count, side in zip(counts_without_task, sides, strict=True)
        )
        self._is_paired = self.has_task_ids and not len(candidate) == len(baseline) == self.shared_task_count == 1
        self._sides = (
            (
                candidate.select_tasks(candidate_indices[nearest_indices[is_shared]]),
                baseline.select_tasks(baseline_indices[is_shared]),
            )
            if self._is_paired
            else (candidate.independent_units, baseline.independent_units)
        )

    def build_summary(self, baseline_name: str, *, is_audited: bool) -> Comparison:
        """Return the report's comparison, with the projected cost ratio if `is_audited`."""
        rate = self.estimate_difference(VERIFIED_RATE)
        return Comparison(
            baseline=baseline_name,
            paired=self.has_task_ids,
            tasks=self.shared_task_count if self.has_task_ids else 0,
            skipped_tasks=len(self.skipped_task_keys),
            trials_without_task=self.trials_without_task,
            verified_rate=Difference(difference=rate.value, low=rate.low, high=rate.high) if rate else Difference(),
            cost_per_verified_outcome=self._estimate_cost_ratio(COST),
            projected_cost_per_outcome=self._estimate_cost_ratio(PROJECTED_COST) if is_audited else None,
            cost_drivers=self._compute_cost_drivers(),
            more_trials=self.estimate_more_trials(rate, 0) if rate else None,
        )

    def estimate_difference(self, rate: Rate) -> Estimate | None:
        """Return the candidate's `rate` minus the baseline's, or None if either has an empty denominator."""
        numerator, denominator = rate
        candidate, baseline = sides = self._select_sides_with(denominator)
        if not self._is_paired:
            first, second = (intervals.estimate_rate(side[numerator], side[denominator]) for side in sides)
            return intervals.estimate_unpaired_difference(first, second) if first and second else None
        if not candidate:
            return None
        trial_count = min(float(side[denominator].sum()) for side in sides)
        differences = candidate[numerator] / candidate[denominator] - baseline[numerator] / baseline[denominator]
        return intervals.estimate_paired_difference(differences, trial_count)

    def estimate_more_trials(self, difference: Estimate, threshold: float) -> int | None:
        """Return the further trials per variant that would move the interval of `difference` past `threshold`.

        The result is rounded up to two significant digits. It is None if the interval excludes `threshold`
        already, or if the estimate equals `threshold`.
        """
        effect_size = round(abs(difference.value - threshold), 9)
        if not effect_size or not difference.low <= threshold <= difference.high:
            return None
        denominator = VERIFIED_RATE.denominator
        sample_size = min(float(side[denominator].sum()) for side in self._select_sides_with(denominator))
        trial_count = min(float(side["trial_count"].sum()) for side in self._sides)
        required_size = max(
            intervals.compute_sample_size(difference.variance * sample_size, effect_size), intervals.Z**2 / effect_size
        )
        more_trials = math.ceil(max(required_size / sample_size - 1, 1 / len(self._sides[0])) * trial_count)
        rounding_unit: int = 10 ** max(len(str(more_trials)) - 2, 0)
        return math.ceil(more_trials / rounding_unit) * rounding_unit

    def _select_sides_with(self, column: str) -> tuple[TaskTotals, TaskTotals]:
        """Return both sides; if they are paired, only the tasks for which `column` is positive in both."""
        candidate, baseline = self._sides
        if not self._is_paired or (mask := (candidate.columns[column] > 0) & (baseline.columns[column] > 0)).all():
            return candidate, baseline
        return candidate.select_tasks(mask), baseline.select_tasks(mask)

    def _compute_mean_per_run(self, side: TaskTotals, column: str) -> float:
        """Return the mean of `column` over trials with a complete cost. Paired samples average within a task first."""
        runs = side["covered"]
        return float((side[column] / runs).mean() if self._is_paired else side[column].sum() / runs.sum())

    def _estimate_cost_ratio(self, columns: CostColumns) -> Ratio:
        candidate, baseline = sides = self._select_sides_with("covered")
        cost, runs, verified, attempted = columns
        has_outcomes = all(side[column].any() for side in sides for column in (runs, verified, attempted))
        if not has_outcomes or not baseline[cost].any():
            return Ratio()
        if not candidate[cost].any():
            return Ratio(ratio=0, low=0, high=0)
        numerator_terms = [(candidate, cost), (candidate, attempted), (baseline, runs), (baseline, verified)]
        denominator_terms = [(baseline, cost), (baseline, attempted), (candidate, runs), (candidate, verified)]
        ratio = math.prod(
            self._compute_mean_per_run(*numerator) / self._compute_mean_per_run(*denominator)
            for numerator, denominator in zip(numerator_terms, denominator_terms, strict=True)
        )
        if self._is_paired:
            numerators, denominators = (
                [side[column] / side["covered"] for side, column in terms]
                for terms in (numerator_terms, denominator_terms)
            )
            trial_count = min(float(side["covered"].sum()) for side in sides)
            factors = intervals.compute_paired_ratio_factors(numerators, denominators, trial_count)
        else:
            first, second = (intervals.estimate_cost_per_outcome(*(side[name] for name in columns)) for side in sides)
            factors = intervals.compute_unpaired_ratio_factors(first, second) if first and second else None
        return Ratio(ratio=ratio, low=ratio * factors[0], high=ratio * factors[1]) if factors else Ratio(ratio=ratio)

    def _compute_cost_drivers(self) -> list[CostDriver]:
        """Return the factors of the cost ratio, the largest change first."""
        sides = self._select_sides_with("covered")
        if not all(side[column].any() for side in sides for column in ("covered_verified", "covered_usd")):
            return []
        is_metered = all((side["covered_metered"] == side["covered"]).all() for side in sides)
        has_tokens = is_metered and all(side["covered_tokens"].any() for side in sides)
        candidate, baseline = (self._compute_cost_factors(side, has_tokens=has_tokens) for side in sides)
        drivers = [
            CostDriver.model_validate(
                {"name": name, "baseline": baseline[name], "variant": value, "ratio": value / baseline[name]}
            )
            for name, value in candidate.items()
        ]
        return sorted(drivers, key=lambda driver: -abs(math.log(driver.ratio)))

    def _compute_cost_factors(self, side: TaskTotals, *, has_tokens: bool) -> dict[str, float]:
        """Return factors whose product is the cost per verified outcome: in millionths of a dollar if `has_tokens`."""
        usd, verified, calls, tokens = (
            self._compute_mean_per_run(side, f"covered_{name}") for name in ("usd", "verified", "calls", "tokens")
        )
        if not has_tokens:
            return {"failures": 1 / verified, "cost_per_run": usd}
        return {"failures": 1 / verified, "calls": calls, "tokens": tokens / calls, "model": usd / tokens * 1e6}


class BaselineComparison(NamedTuple):
    """What the checks of a candidate row read of its baseline."""

    measurements: Measurements
    """Those of the baseline's row."""
    samples: ComparisonSamples
    summary: Comparison
    skipped_task_ids: Sequence[str]
    """The first few tasks that only the baseline ran."""
