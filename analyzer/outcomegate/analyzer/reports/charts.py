"""Computes the geometry of the report's charts. Positions are percentages, so a chart fits any width."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from outcomegate.analyzer.gate.report import Comparison, Interval, Period, VariantReport
from outcomegate.analyzer.reports.report_text import format_row_label
from outcomegate.core.config.gate import CHECK_DEFINITIONS
from outcomegate.core.config.gate_checks import CostPerOutcome
from outcomegate.core.formatting import format_percent, format_timestamp, format_usd, pluralize

_MAX_ROWS = 8
"""The number of series colours in the stylesheet."""
_MAX_MODELS = 4
_BUDGET_KEYS = {key for key, definition in CHECK_DEFINITIONS.items() if isinstance(definition.metric, CostPerOutcome)}


class Tick(NamedTuple):
    """A label on an axis."""

    position: float
    text: str


class Point(NamedTuple):
    """A data point. `series` is the index of its report row."""

    x: float
    y: float
    text: str
    series: int


class Plot(NamedTuple):
    """A scatter or line chart."""

    x_ticks: list[Tick]
    y_ticks: list[Tick]
    points: list[Point]
    lines: list[tuple[Point, Point]]


class Whisker(NamedTuple):
    """An interval on an axis whose midpoint is no change."""

    low: float
    value: float
    high: float
    css_class: str


class ModelBar(NamedTuple):
    """The cost per trial of one `model`, or of all remaining models if that is None."""

    label: str
    usd: float | None
    text: str
    model: str | None


def select_chart_rows(rows: Sequence[VariantReport]) -> list[VariantReport]:
    """Return up to `_MAX_ROWS` of `rows` in report order, preferring baselines, blocking rows, then the largest."""

    def get_priority(index: int) -> tuple[bool, bool, int]:
        return not rows[index].is_baseline, rows[index].verdict in ("pass", None), -rows[index].trials

    return [rows[index] for index in sorted(sorted(range(len(rows)), key=get_priority)[:_MAX_ROWS])]


def to_percentage(value: float | None, axis_max: float) -> float:
    """Return `value` as a percentage of `axis_max`, at most 100. An unknown value gives a length of 0."""
    return round(min(100 * value / axis_max, 100), 2) if value and axis_max else 0


def get_budget(row: VariantReport) -> float | None:
    """Return the limit on the cost per outcome of `row`, or None if it has none."""
    return next((check.limit for check in row.checks if check.name in _BUDGET_KEYS), None)


def has_budget(rows: Iterable[VariantReport]) -> bool:
    """Return whether any of `rows` has a budget."""
    return any(get_budget(row) is not None for row in rows)


def get_cost_interval(row: VariantReport) -> Interval | None:
    """Return the interval of the projected cost per outcome of `row`, or else of the measured one."""
    return row.intervals.projected_per_outcome_usd or row.intervals.cost_per_verified_outcome_usd


def compute_cost_axis_max(rows: Sequence[VariantReport]) -> float:
    """Return the maximum of the cost axis for `rows`. Wide intervals are clipped, so that the bars stay visible."""
    amounts = [usd for row in rows for usd in (row.cost.per_run_usd, row.cost.budgeted_usd, get_budget(row)) if usd]
    upper_bounds = [interval.high for row in rows if (interval := get_cost_interval(row))]
    return min(max(amounts + upper_bounds, default=0) * 1.03, max(amounts, default=0) * 2)


def build_model_bars(row: VariantReport) -> list[ModelBar]:
    """Return a bar for each of the most expensive models of `row`, and one for the remaining models."""
    models = row.cost.by_model
    groups = [(usage.model or "(unnamed)", [usage]) for usage in models[:_MAX_MODELS]]
    if remaining := models[_MAX_MODELS:]:
        groups.append((pluralize(len(remaining), "other model"), remaining))
    bars = []
    for label, group in groups:
        known_costs = [usage.cost_usd for usage in group if usage.cost_usd is not None]
        usd = sum(known_costs) / row.trials if known_costs else None
        prefix = "≥ " * any(usage.unpriced_calls for usage in group)
        text = "unpriced" if usd is None else prefix + format_usd(usd)
        bars.append(ModelBar(label, usd, text, group[0].model if len(group) == 1 else None))
    return bars


def compute_model_axis_max(rows: Iterable[VariantReport]) -> float:
    """Return the largest cost among the model bars of `rows`."""
    return max((bar.usd or 0 for row in rows for bar in build_model_bars(row)), default=0)


def build_whiskers(comparisons: Sequence[Comparison]) -> list[tuple[Whisker | None, Whisker | None]]:
    """Return, for each of `comparisons`, the whiskers of its rate difference and of its log cost ratio."""
    rates = [(rate.low, rate.difference, rate.high) for rate in (entry.verified_rate for entry in comparisons)]
    log_costs = [
        [math.log(ratio) if ratio else None for ratio in (cost.low, cost.ratio, cost.high)]
        for cost in (entry.cost_per_verified_outcome for entry in comparisons)
    ]
    return list(zip(_scale_whiskers(rates, "fail", "pass"), _scale_whiskers(log_costs, "pass", "fail"), strict=True))


def plot_rate_trend(rows: Sequence[VariantReport]) -> Plot | None:
    """Return the verified rate of `rows` over time, or None if no row has two points."""
    return _plot_trend(rows, lambda period: period.verified_rate, format_percent, 1)


def plot_cost_trend(rows: Sequence[VariantReport]) -> Plot | None:
    """Return the cost per verified outcome of `rows` over time, or None if no row has two points."""
    axis_max = _round_axis_max(period.per_verified_outcome_usd or 0 for row in rows for period in row.trend)
    return _plot_trend(rows, lambda period: period.per_verified_outcome_usd, format_usd, axis_max)


def plot_pareto_frontier(rows: Sequence[VariantReport]) -> Plot | None:
    """Return the verified rate of `rows` against their cost per run, or None if under two rows have both.

    A line joins the variants that no other variant of their service and environment dominates.
    """
    entries = [
        (row.cost.per_run_usd, row.outcomes.verified_rate, series)
        for series, row in enumerate(rows)
        if row.cost.per_run_usd is not None and row.outcomes.verified_rate is not None
    ]
    axis_max = _round_axis_max(cost for cost, _, _ in entries)
    points, lines = [], []
    last_optimal: dict[object, tuple[float, float, Point]] = {}
    for cost, rate, series in sorted(entries, key=lambda entry: (entry[0], -entry[1])):
        row = rows[series]
        previous = last_optimal.get(row.deployment_key)
        is_dominated = previous is not None and previous[1] >= rate and previous[:2] != (cost, rate)
        suffix = ", beaten on both" if is_dominated else ""
        text = f"{format_row_label(row, rows)}: {format_usd(cost)}, {format_percent(rate)}{suffix}"
        points.append(Point(to_percentage(cost, axis_max), to_percentage(rate, 1), text, series))
        if not is_dominated:
            lines += [(previous[2], points[-1])] if previous else []
            last_optimal[row.deployment_key] = cost, rate, points[-1]
    if len(points) < 2:
        return None
    return Plot(_build_ticks(axis_max, format_usd), _build_ticks(1, format_percent), points, lines)


def _scale_whiskers(
    intervals: Iterable[Sequence[float | None]], negative_class: str, positive_class: str
) -> list[Whisker | None]:
    """Return a whisker on a shared axis for each (low, value, high) of `intervals`, or None if one is unknown."""
    known_values = [[value for value in interval if value is not None] for interval in intervals]
    axis_max = max((abs(value) for interval in known_values for value in interval), default=0) or 1

    def build_whisker(low: float, value: float, high: float) -> Whisker:
        css_class = negative_class if high < 0 else positive_class if low > 0 else "neutral"
        low, value, high = (round(50 + 50 * number / axis_max, 2) for number in (low, value, high))
        return Whisker(low, value, high, css_class)

    return [build_whisker(*interval) if len(interval) == 3 else None for interval in known_values]


def _plot_trend(
    rows: Sequence[VariantReport],
    get_value: Callable[[Period], float | None],
    format_value: Callable[[float], str],
    axis_max: float,
) -> Plot | None:
    """Return a line for each of `rows`, with a gap at each period for which `get_value` returns None."""
    starts = sorted({period.start for row in rows for period in row.trend})
    if all(sum(get_value(period) is not None for period in row.trend) < 2 for row in rows):
        return None
    points: list[Point] = []
    lines: list[tuple[Point, Point]] = []
    for series, row in enumerate(rows):
        previous = None
        for period in row.trend:
            point = None
            if (value := get_value(period)) is not None:
                text = (
                    f"{format_row_label(row, rows)}, {format_timestamp(period.start)}: "
                    f"{format_value(value)}, {pluralize(period.trials, 'trial')}"
                )
                x = to_percentage((period.start - starts[0]) / (starts[-1] - starts[0]), 1)
                points.append(point := Point(x, to_percentage(value, axis_max), text, series))
                lines += [(previous, point)] if previous else []
            previous = point
    time_format = "%Y-%m-%d %H:%M" if any(start.hour or start.minute for start in starts) else "%Y-%m-%d"
    x_ticks = [Tick(0, f"{starts[0]:{time_format}}"), Tick(100, f"{starts[-1]:{time_format}}")]
    return Plot(x_ticks, _build_ticks(axis_max, format_value), points, lines)


def _round_axis_max(values: Iterable[float]) -> float:
    """Return the lowest even multiple of a power of ten that is at least the maximum of `values`."""
    max_value = max(values, default=0) or 1
    magnitude = 10.0 ** math.floor(math.log10(max_value))
    return next(factor * magnitude for factor in (2, 4, 6, 8, 10, 20) if factor * magnitude >= max_value)


def _build_ticks(axis_max: float, format_value: Callable[[float], str]) -> list[Tick]:
    return [Tick(position, format_value(axis_max * position / 100)) for position in (0, 50, 100)]
