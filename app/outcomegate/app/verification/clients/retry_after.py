"""Parses HTTP `Retry-After`, and stores the deadline in a record's `detail` for later passes and other processes."""

import re
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from outcomegate.app.verification.clients.binding import UnavailableError
from outcomegate.core.time import to_naive_utc

MAX_DELAY = timedelta(days=1)
NO_RETRY_TIME = datetime.fromtimestamp(0, UTC).replace(tzinfo=None)
_DETAIL_PREFIX = "; Retry-After until "
"""A stored format: `RETRY_TIME_QUERY` parses it in existing evidence, so it must not be reworded."""
RETRY_TIME_QUERY = f"""
    select max(try_cast(regexp_extract(detail, '{_DETAIL_PREFIX}(\\S+)Z$', 1) as timestamp)) as retry_time
    from evidence
    where verifier = $verifier and verifier_version = $version and status in ('unavailable', 'stale')"""
"""Returns the latest deadline that `append_retry_time` wrote for a verifier, or null."""


class RetryAfterError(UnavailableError):
    """The service accepts no request before `retry_time` (UTC, without a zone)."""

    def __init__(self, message: str, retry_time: datetime) -> None:
        super().__init__(message)
        self.retry_time = retry_time


def parse_retry_after(header: str, now: datetime) -> datetime | None:
    """Return the time that `header` gives as seconds or as a date, at most `MAX_DELAY` after `now`; None if invalid."""
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", header):
        return now + timedelta(seconds=min(float(header), MAX_DELAY.total_seconds()))
    try:
        date = parsedate_to_datetime(header)
        return min(to_naive_utc(date) if date.tzinfo else date, now + MAX_DELAY)
    except ValueError, OverflowError:
        return None


def append_retry_time(detail: str, retry_time: datetime) -> str:
    """Return `detail` with the deadline in the form that `RETRY_TIME_QUERY` reads."""
    return f"{detail}{_DETAIL_PREFIX}{retry_time.isoformat(timespec='microseconds')}Z"
