"""Formats numbers, times and user-supplied text for display. An unknown value is formatted as `n/a`, never as zero."""

import re
from datetime import UTC, datetime
from decimal import Decimal

UNKNOWN = "n/a"
_MAX_DECIMALS = 12
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ufffe\uffff]")


def compare_to_limit(value: float, limit: float) -> int:
    """Return -1, 0 or 1 if `value` is below, at or above `limit`, ignoring floating-point error."""
    excess = round(value - limit, _MAX_DECIMALS)
    return (excess > 0) - (excess < 0)


def count_decimals(value: float, limit: float | None, min_decimals: int) -> int:
    """Return the smallest precision, at least `min_decimals`, at which rounding preserves `value`'s order to `limit`.

    If `limit` equals `value`, that is the precision that represents it exactly.
    """
    if limit is None:
        return min_decimals
    expected = compare_to_limit(value, limit)
    candidates = range(min_decimals, _MAX_DECIMALS + 1)
    matching = (count for count in candidates if compare_to_limit(round(value, count), limit) == expected)
    return next(matching, max(min_decimals, candidates.stop))


def format_number(value: float, limit: float | None, min_decimals: int) -> str:
    """Return `value` with `min_decimals` decimals, or with enough to distinguish it from `limit`."""
    return f"{value:,.{count_decimals(value, limit, min_decimals)}f}"


def format_usd(amount: float | None, limit: float | None = None) -> str:
    """Return `amount` to the cent from $0.10 and to three significant digits below, or more to differ from `limit`."""
    if amount is None:
        return UNKNOWN
    exponent = _get_exponent(amount)
    return f"${format_number(amount, limit, 2 if exponent >= -1 else 2 - exponent)}"


def format_percent(rate: float | None, limit: float | None = None) -> str:
    """Return `rate` as a percentage with three significant digits, or more to differ from 100% and from `limit`."""
    if rate is None:
        return UNKNOWN
    decimals = count_decimals(rate, limit, count_decimals(rate, 1, 2 - _get_exponent(rate)))
    return f"{round(rate, decimals) * 100:,.{_MAX_DECIMALS - 1}f}".rstrip("0").rstrip(".") + "%"


def format_percentage_points(difference: float, limit: float = 0) -> str:
    """Return a `difference` of rates in percentage points, with enough decimals to distinguish it from `limit`."""
    decimals = count_decimals(difference, limit, 3 if abs(difference) >= 0.001 or not difference else 5)
    return f"{round(difference, decimals) * 100:+.{decimals - 2}f}"


def _get_exponent(value: float) -> int:
    """Return the power of ten of the first digit of `value`, once it is rounded to three significant digits."""
    return Decimal(f"{value:.2e}").adjusted() if value else 0


def format_timestamp(time: datetime) -> str:
    """Return `time` in UTC, to the second."""
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def format_fraction(numerator: int, denominator: int) -> str:
    """Return `numerator/denominator`, or `n/a` if `denominator` is zero."""
    return f"{numerator:,}/{denominator:,}" if denominator else UNKNOWN


def pluralize(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, with a plural `s` unless `count` is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters as backslash escapes, so that a terminal does not interpret them."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)
