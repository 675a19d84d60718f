"""A recurrence: a cron expression in a time zone."""

from datetime import UTC, datetime, timedelta, tzinfo
from difflib import get_close_matches
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError
from pydantic import field_validator

from outcomegate.core.config.section import Section

_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Cron(Section):
    """A recurrence. A local time that a clock change skips occurs right after it; one that it repeats occurs once."""

    cron: str
    """A cron expression: five fields, six with seconds first, or `@hourly`, `@daily`, `@weekly`, `@monthly` or
    `@yearly`.
    """
    timezone: str = "UTC"
    """The IANA time zone in which `cron` is evaluated."""

    @field_validator("cron")
    @classmethod
    def _validate_expression(cls, value: str) -> str:
        expression = _ALIASES.get(value.strip().lower(), value)
        try:
            next(CronSim(expression, datetime.now(UTC)))
        except (CronSimError, StopIteration) as error:
            reason = str(error).lower() or "it matches no date"
            raise ValueError(f'{value!r} is not a cron expression such as "0 6 * * *": {reason}') from None
        return expression

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        try:
            _load_timezone(name)
        except KeyError, ValueError, OSError:
            zones = {zone.lower(): zone for zone in available_timezones() | {"UTC"}}
            nearest = zones[get_close_matches(name.lower(), zones, 1, 0)[0]]
            raise ValueError(f"{name!r} is not a time zone; the nearest one is {nearest!r}") from None
        return name

    def to_local_time(self, time: datetime) -> datetime:
        """Return `time` converted to `timezone`."""
        return time.astimezone(_load_timezone(self.timezone))

    def get_next_time(self, time: datetime) -> datetime:
        """Return the first scheduled time after `time`, in UTC."""
        # In a repeated hour, the first candidates may lie in the past.
        candidates = (candidate.astimezone(UTC) for candidate in CronSim(self.cron, self.to_local_time(time)))
        return next(candidate for candidate in candidates if candidate > time)

    def get_latest_time(self, time: datetime) -> datetime:
        """Return the latest scheduled time at or before `time`, in UTC.

        It searches forwards, because CronSim's reverse search is wrong in a repeated hour.
        """
        lookback = timedelta(seconds=1)
        while (scheduled_time := self.get_next_time(time - lookback)) > time:
            lookback *= 2
        while (next_time := self.get_next_time(scheduled_time)) <= time:
            scheduled_time = next_time
        return scheduled_time


def _load_timezone(name: str) -> tzinfo:
    return UTC if name == "UTC" else ZoneInfo(name)
