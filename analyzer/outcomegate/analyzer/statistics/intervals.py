"""Closed-form 95% intervals from one value per task. Repeated trials of a task are not independent."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

Z = 1.959963984540054
"""The 97.5% quantile of the standard normal distribution."""
_Z_80_PERCENT_POWER = 0.8416212335729143
_TABULATED_T_QUANTILES = (12.706204736, 4.302652730, 3.182446305, 2.776445105, 2.570581836)


class Estimate(NamedTuple):
    """A point estimate with its 95% interval, and its variance where a caller uses it."""

    value: float
    low: float
    high: float
    variance: float = 0


def compute_t_quantile(degrees_of_freedom: int) -> float:
    """Return the 97.5% quantile of Student's t, to four decimals (Abramowitz and Stegun, 26.7.5)."""
    if degrees_of_freedom <= len(_TABULATED_T_QUANTILES):
        return _TABULATED_T_QUANTILES[degrees_of_freedom - 1]
    terms = (
        (Z**3 + Z) / 4,
        (5 * Z**5 + 16 * Z**3 + 3 * Z) / 96,
        (3 * Z**7 + 19 * Z**5 + 17 * Z**3 - 15 * Z) / 384,
        (79 * Z**9 + 776 * Z**7 + 1482 * Z**5 - 1920 * Z**3 - 945 * Z) / 92160,
    )
    return Z + sum(term / float(degrees_of_freedom**power) for power, term in enumerate(terms, 1))


def estimate_rate(numerators: Values, denominators: Values) -> Estimate | None:
    """Return the rate with Wilson's interval at the effective sample size (Korn and Graubard, 1998), or None for 0/0.

    That size is the trial count if no task is repeated. At a rate of 0 or 1, each task counts as one trial.
    """
    total = float(denominators.sum())
    if not total:
        return None
    rate, task_count = min(float(numerators.sum()) / total, 1), int(np.count_nonzero(denominators))
    sample_size = total**2 / _sum_squares(denominators)
    if 0 < rate < 1 and task_count > 1:
        variance = _sum_squares(numerators - rate * denominators) / total**2
        effective_size = rate * (1 - rate) / variance if variance else math.inf
        adjusted_size = effective_size * (Z / _compute_margin_of_error(1, task_count)) ** 2
        sample_size = min(total, max(min(sample_size, effective_size), adjusted_size))
    return _compute_wilson_interval(rate, sample_size)


def estimate_cost_per_outcome(costs: Values, runs: Values, verified: Values, attempted: Values) -> Estimate | None:
    """Return (`costs` / `runs`) / (`verified` / `attempted`), or None with no verified outcome or under two tasks.

    The intervals of the two ratios are combined on a logarithmic scale (Zou and Donner, 2008).
    """
    rate, task_count = estimate_rate(verified, attempted), int(np.count_nonzero(runs))
    if rate is None or not rate.value or task_count < 2:
        return None
    if not costs.any():
        return Estimate(0, 0, 0)
    value = float(costs.sum() / runs.sum() / (verified.sum() / attempted.sum()))
    cost_influence, rate_influence = (
        _normalize_to_sum(costs) - _normalize_to_sum(runs),
        _normalize_to_sum(verified) - _normalize_to_sum(attempted),
    )
    scale = math.sqrt(_sum_squares(cost_influence) * _sum_squares(rate_influence))
    correlation = float((cost_influence * rate_influence).sum()) / scale if scale else 0
    cost_margin = _compute_margin_of_error(_sum_squares(cost_influence), task_count)
    lower_margin, upper_margin = (
        math.sqrt(max(cost_margin**2 + rate_margin**2 - 2 * correlation * cost_margin * rate_margin, 0))
        for rate_margin in (math.log(rate.high / rate.value), math.log(rate.value / rate.low))
    )
    return Estimate(value, value * math.exp(-lower_margin), value * math.exp(upper_margin))


def estimate_paired_difference(differences: Values, trial_count: float) -> Estimate:
    """Return the mean of `differences` with its paired t interval (Miller, arXiv:2411.00640).

    The interval is widened to allow for a result that none of `trial_count` trials had.
    """
    task_count, mean = len(differences), float(differences.mean())
    if task_count < 2:
        return Estimate(mean, -1, 1, 1)
    variance, unobserved_rate = _sum_squares(differences - mean) / task_count**2, _bound_unobserved_rate(trial_count)
    margin = _compute_margin_of_error(variance, task_count)
    low, high = mean - max(margin, unobserved_rate * (1 + mean)), mean + max(margin, unobserved_rate * (1 - mean))
    return Estimate(mean, max(low, -1), min(high, 1), variance * task_count / (task_count - 1))


def compute_paired_ratio_factors(
    numerators: list[Values], denominators: list[Values], trial_count: float
) -> tuple[float, float] | None:
    """Return the factors that give a ratio's lower and upper bounds, or None for under two tasks.

    The ratio is the product of the sums of `numerators` over that of `denominators`. This is the delta method on its
    logarithm, widened to allow for a result that none of `trial_count` trials had.
    """
    task_count = len(numerators[0])
    if task_count < 2:
        return None
    influence = np.zeros(task_count)
    for numerator, denominator in zip(numerators, denominators, strict=True):
        influence += _normalize_to_sum(numerator) - _normalize_to_sum(denominator)
    margin = _compute_margin_of_error(_sum_squares(influence), task_count)
    factor = max(math.exp(margin), 1 / (1 - _bound_unobserved_rate(trial_count)))
    return 1 / factor, factor


def estimate_unpaired_difference(first: Estimate, second: Estimate) -> Estimate:
    """Return `first` minus `second`, with an interval that combines theirs (Newcombe, 1998)."""
    value = first.value - second.value
    lower_margin = math.hypot(first.value - first.low, second.high - second.value)
    upper_margin = math.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, value - lower_margin, value + upper_margin, first.variance + second.variance)


def compute_unpaired_ratio_factors(first: Estimate, second: Estimate) -> tuple[float, float]:
    """Return the factors that give the lower and upper bounds of the ratio of `first` to `second`."""
    logarithms = (Estimate(*map(math.log, estimate[:3])) for estimate in (first, second))
    log_ratio = estimate_unpaired_difference(*logarithms)
    return math.exp(log_ratio.low - log_ratio.value), math.exp(log_ratio.high - log_ratio.value)


def compute_sample_size(unit_variance: float, effect_size: float) -> float:
    """Return the sample size that detects `effect_size` at the 5% level with 80% power (Miller, arXiv:2411.00640)."""
    return (Z + _Z_80_PERCENT_POWER) ** 2 * unit_variance / effect_size**2


def _compute_wilson_interval(rate: float, sample_size: float) -> Estimate:
    variance, z_squared_over_n = rate * (1 - rate) / sample_size, Z**2 / sample_size
    margin = Z * math.sqrt(variance + z_squared_over_n / sample_size / 4)
    high = (rate + z_squared_over_n / 2 + margin) / (1 + z_squared_over_n) if rate < 1 else 1
    return Estimate(rate, rate**2 / (1 + z_squared_over_n) / high, high, variance)


def _bound_unobserved_rate(trial_count: float) -> float:
    """Return the upper bound on the rate of a result that none of `trial_count` trials had."""
    return _compute_wilson_interval(0, trial_count).high


def _sum_squares(values: Values) -> float:
    return float(np.square(values).sum())


def _normalize_to_sum(values: Values) -> Values:
    return values / float(values.sum())


def _compute_margin_of_error(variance: float, task_count: int) -> float:
    """Return the half-width of a t interval, applying Bessel's correction to `variance`."""
    return compute_t_quantile(task_count - 1) * math.sqrt(variance * task_count / (task_count - 1))
