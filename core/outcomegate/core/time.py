"""Parses times and durations, and reads the clock."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from outcomegate.core.errors import UserError

_SECONDS_PER_UNIT = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86400, "w": 604800}
_AMOUNT = r"(?<!\d)(\d+(?:\.\d+)?) *"
_DURATION_TERM = rf"{_AMOUNT}(ms|min|[smhdw]) *"
_CALENDAR_TERM = rf"(?i){_AMOUNT}(mo|mos|mon|mths?|months?|y|yrs?|years?)(?![a-z])"


class AmbiguousDurationError(ValueError):
    """A duration that is, or could be, in months or years."""


def get_utc_now() -> datetime:
    """Return the current UTC time as a naive datetime, which is how the store represents times."""
    return datetime.now(UTC).replace(tzinfo=None)


def to_naive_utc(time: datetime) -> datetime:
    """Return the aware `time` as the store represents times: in UTC, without a zone."""
    return time.astimezone(UTC).replace(tzinfo=None)


def parse_duration(text: Any) -> timedelta:
    """Return the duration in `text`. `m` means minutes; `M` does so only together with hours or seconds."""
    if isinstance(text, timedelta):
        return text
    if text in (0, "0"):
        return timedelta(0)
    if isinstance(text, str):
        _reject_calendar_units(text)
    if not isinstance(text, str) or not re.fullmatch(f"({_DURATION_TERM})+", text := text.strip().lower()):
        raise ValueError(f'{text!r} is not a duration such as "30s", "10m", "24h" or "7d"')
    seconds = sum(float(amount) * _SECONDS_PER_UNIT[unit] for amount, unit in re.findall(_DURATION_TERM, text))
    if seconds > 100 * 365 * _SECONDS_PER_UNIT["d"]:
        raise ValueError(f"{text!r} is over a hundred years")
    return timedelta(seconds=seconds)


def parse_retention_period(text: Any) -> timedelta:
    """Return the age in `text` after which data is deleted, parsed as by `parse_duration`.

    Backup and mail tools read `6m` as six months, so a bare `m` is rejected for a count that is typical of months.
    """
    duration = parse_duration(text)
    if isinstance(text, str) and (match := re.fullmatch(r"([\d.]+) *m", text.strip())):
        count = float(match[1])
        if count and (count <= 24 or count % 12 == 0):
            raise _build_minutes_or_months_error(text, count)
    return duration


def _reject_calendar_units(text: str) -> None:
    if match := re.search(_CALENDAR_TERM, text):
        days = float(match[1]) * (365 if match[2][0] in "yY" else 30)
        raise AmbiguousDurationError(
            f'{text!r} is ambiguous, as months and years vary in length: write days, "{days:g}d" for {match[0]}'
        )
    if (match := re.search(rf"{_AMOUNT}M(?![A-Za-z])", text)) and not re.search(r"(?i)\d *[hs]", text):
        raise _build_minutes_or_months_error(text, float(match[1]))


def _build_minutes_or_months_error(text: str, count: float) -> AmbiguousDurationError:
    return AmbiguousDurationError(
        f'{text!r} is ambiguous: write "{count:g}min" for minutes, or "{count * 30:g}d" for months'
    )


def parse_time(
    text: str | None, now: datetime | None = None, parse_age: Callable[[str], timedelta] = parse_duration
) -> datetime | None:
    """Return the UTC time in `text`, or None if `text` is None.

    `text` is an ISO 8601 date or time, by default in UTC, or an age before `now` that `parse_age` accepts.
    """
    if text is None:
        return None
    try:
        time = datetime.fromisoformat(text.strip())
        return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except ValueError, OverflowError:
        pass
    try:
        age = parse_age(text)
    except AmbiguousDurationError as error:
        raise UserError(str(error)) from None
    except ValueError:
        raise UserError(
            f"{text!r} is not a time: write 2027-01-31, 2027-01-31T09:30:00Z, or 24h for a day ago"
        ) from None
    return (now or datetime.now(UTC)) - age
