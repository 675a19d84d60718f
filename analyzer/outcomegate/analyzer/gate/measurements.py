"""Measures the metric of each declared check, and formats its value and limit."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from outcomegate.core.config.gate import CHECK_DEFINITIONS
from outcomegate.core.config.gate_checks import CheckDefinition, CostPerOutcome, Count, Metric, Rate, Statistic, Unit
from outcomegate.core.formatting import format_number, format_percent, format_usd, pluralize

_VALUE_FORMATTERS: dict[Unit, Callable[[float, float | None], str]] = {
    "count": partial(format_number, min_decimals=1),
    "rate": format_percent,
    "score": partial(format_number, min_decimals=3),
    "usd": format_usd,
    "tokens": partial(format_number, min_decimals=0),
    "seconds": partial(format_number, min_decimals=1),
}


class Measurement(NamedTuple):
    """The value of one check's metric for one report row. `value` is None if it is unknown."""

    definition: CheckDefinition
    value: float | None
    message: str
    count_text: str | None = None
    """The value of a `Count` or a `Rate` as exact counts, such as "3 of 5 trials"."""
    total: int = 0
    """The denominator for a percentage limit on a `Count`."""

    def format_message(self, limit: float | None = None) -> str:
        """Return the check's message, with enough digits to distinguish the value from `limit`."""
        if self.value is None:
            return self.definition.no_data_message or ""
        return self.message.format(value=self.count_text or _VALUE_FORMATTERS[self.definition.unit](self.value, limit))


Measurements = dict[str, Measurement]
"""The measurements of one report row, by policy key."""


def build_measurements_sql() -> str:
    """Return a SQL aggregate that gives a struct with the list of each check's inputs, by policy key."""
    fields = (f'"{key}" := {_build_inputs_sql(definition.metric)}' for key, definition in CHECK_DEFINITIONS.items())
    return f"struct_pack({', '.join(fields)})"


def parse_measurements(inputs: Mapping[str, Sequence[Any]], *, is_audited: bool) -> Measurements:
    """Return the measurements for `inputs`, which is one result of `build_measurements_sql`."""
    return {
        key: _parse_measurement(definition, inputs[key], is_audited=is_audited)
        for key, definition in CHECK_DEFINITIONS.items()
    }


def format_limit(limit: float | str, unit: Unit) -> str:
    """Return the policy's `limit` without rounding it."""
    if isinstance(limit, str):
        return limit.strip()
    return _VALUE_FORMATTERS[unit](limit, limit) if unit in ("usd", "rate") else f"{limit:,.15g}"


def _build_inputs_sql(metric: Metric) -> str:
    """Return a SQL list of the aggregates of `metric`. The sum of no trials' counts is 0."""
    match metric:
        case Count(sql, total_sql):
            return f"[coalesce({sql}, 0), coalesce({total_sql}, 0)]::bigint[]"
        case Rate(numerator, denominator):
            return _build_inputs_sql(Count(f"sum({numerator})", f"sum({denominator})"))
        case Statistic(sql):
            return f"[{sql}]::double[]"
        case CostPerOutcome(sql, projected_sql):
            return f"[{sql}, {projected_sql}]::double[]"


def _parse_measurement(definition: CheckDefinition, inputs: Sequence[Any], *, is_audited: bool) -> Measurement:
    match definition.metric:
        case Count():
            count, total = inputs
            return Measurement(definition, count, definition.message, pluralize(count, definition.noun), total)
        case Rate():
            numerator, denominator = inputs
            count_text = f"{numerator:,} of {pluralize(denominator, definition.noun)}"
            rate = numerator / denominator if denominator else None
            return Measurement(definition, rate, definition.message, count_text)
        case CostPerOutcome(projected_message=projected_message) if is_audited:
            return Measurement(definition, inputs[1], projected_message)
        case _:
            return Measurement(definition, inputs[0], definition.message)
