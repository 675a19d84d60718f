"""The estimators against published values, and the intervals' coverage in a simulation."""

from itertools import combinations
from statistics import mean

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from outcomegate.analyzer.gate.comparison import COST, ComparisonSamples
from outcomegate.analyzer.gate.tasks import TaskTotals
from outcomegate.analyzer.statistics.estimators import TaskCounts, estimate_pass_at_k, estimate_pass_hat_k
from outcomegate.analyzer.statistics.intervals import (
    compute_sample_size,
    compute_t_quantile,
    estimate_cost_per_outcome,
    estimate_rate,
)

ROUNDS = 2000


@pytest.mark.parametrize(
    ("verified", "trials", "low", "high"),
    [(81, 263, 0.2553, 0.3662), (15, 148, 0.0624, 0.1605), (0, 20, 0, 0.1611), (1, 29, 0.0061, 0.1718)],
)
def test_rate_without_repeats_has_wilson_interval(verified, trials, low, high):
    """The examples of Newcombe, Statistics in Medicine 17:857."""
    estimate = estimate_rate((np.arange(trials) < verified) * 1.0, np.ones(trials))
    assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=5e-5)


def test_identical_repeats_do_not_narrow_interval():
    assert estimate_rate(np.zeros(20), np.full(20, 50.0)).high == pytest.approx(0.1611, abs=5e-5)
    estimate = estimate_rate((np.arange(148) < 15) * 50.0, np.full(148, 50.0))
    assert (estimate.low, estimate.high) == pytest.approx((0.0624, 0.1605), abs=5e-5)


def test_t_quantile_and_sample_size_match_published_values():
    quantiles = {1: 12.7062, 5: 2.5706, 6: 2.4469, 9: 2.2622, 30: 2.0423, 10**6: 1.96}
    assert {
        degrees_of_freedom: compute_t_quantile(degrees_of_freedom) for degrees_of_freedom in quantiles
    } == pytest.approx(quantiles, abs=2e-4)
    assert round(compute_sample_size(1 / 9, 0.03)) == 969


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=6), min_size=1, max_size=5))
def test_pass_k_equals_mean_over_all_subsets(tasks):
    groups = [TaskCounts(len(trials), sum(trials), 1) for trials in tasks]
    for estimator, reducer in [(estimate_pass_at_k, any), (estimate_pass_hat_k, all)]:
        expected = {
            str(k): mean(mean(map(reducer, combinations(trials, k))) for trials in tasks)
            for k in range(1, min(map(len, tasks)) + 1)
        }
        assert estimator(groups) == pytest.approx(expected)


def draw_tasks(generator, count):
    """Return success rates for the baseline, lower ones for the variant, and costs that rise with difficulty."""
    success = generator.beta(1.2, 0.6, count)
    return success, success * generator.beta(9, 1, count), generator.lognormal(0, 0.6, count) * (1.5 - success)


def simulate_trials(generator, success, cost, has_task_id=True):
    """Return the totals of two to six trials of each task. A failure costs 50% more."""
    trials = generator.integers(2, 7, len(success))
    verified = generator.binomial(trials, success)
    usd = generator.gamma(4 * trials, cost / 4) + (trials - verified) * cost / 2
    return TaskTotals(
        {"task_key": np.arange(len(success)), "has_task_id": np.full(len(success), has_task_id), "covered_usd": usd}
        | dict.fromkeys(["trial_count", "judged", "covered", "covered_calls", "covered_tokens"], trials)
        | dict.fromkeys(["verified", "covered_verified", "covered_metered"], verified)
    )


@pytest.mark.parametrize(("tasks", "min_coverage", "max_coverage"), [(100, 0.93, 0.97), (10, 0.92, 1)])
def test_intervals_cover_true_values_and_unchanged_agent_rarely_fails(tasks, min_coverage, max_coverage):
    generator = np.random.default_rng(5)
    success, variant_success, cost = draw_tasks(generator, 10**6)
    base_usd, variant_usd = ((cost * (1.5 - rate / 2)).mean() / rate.mean() for rate in (success, variant_success))
    truths = [2 / 3, base_usd, *[-1 / 15, variant_usd / base_usd] * 2]

    covered, false_alarms = [], []
    for _ in range(ROUNDS):
        success, variant_success, cost = draw_tasks(generator, tasks)
        base = simulate_trials(generator, success, cost)
        paired, unpaired, unchanged = (
            ComparisonSamples(variant, base).build_summary("base", is_audited=False)
            for variant in (
                simulate_trials(generator, variant_success, cost),
                simulate_trials(generator, *draw_tasks(generator, tasks)[1:], has_task_id=False),
                simulate_trials(generator, success, cost),
            )
        )
        intervals = [
            estimate_rate(base["verified"], base["judged"]),
            estimate_cost_per_outcome(*(base[column] for column in COST)),
        ]
        intervals += [
            interval
            for comparison in (paired, unpaired)
            for interval in (comparison.verified_rate, comparison.cost_per_verified_outcome)
        ]
        covered.append(
            [interval.low <= truth <= interval.high for interval, truth in zip(intervals, truths, strict=True)]
        )
        false_alarms.append(unchanged.verified_rate.high < 0 or unchanged.cost_per_verified_outcome.low > 1)

    coverage = np.mean(covered, axis=0)
    assert ((min_coverage <= coverage) & (coverage <= max_coverage)).all(), coverage
    assert mean(false_alarms) <= 0.05
