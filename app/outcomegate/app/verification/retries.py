"""The backoff schedule on which continuous verification repeats pending checks."""

import math
from collections.abc import Iterable, Iterator
from datetime import UTC, timedelta
from typing import NamedTuple

from outcomegate.app.verification.pending_checks import RECHECK_PERIOD, Check
from outcomegate.app.verification.targets import VerificationTarget
from outcomegate.app.verification.verdicts import TargetVerdict

MIN_DELAY_SECONDS = 2
MAX_DELAY_SECONDS = 256
_LAST_RECHECK_AGE = RECHECK_PERIOD - timedelta(minutes=1)
"""Early enough for a busy server to start the last recheck of a `failed` within RECHECK_PERIOD."""


class _RetryEntry(NamedTuple):
    target_hash: int
    first_check_time: float
    retry_time: float
    is_verified: bool


class RetrySchedule:
    """The next check time of each pending target, as a Unix time. `grace_period` is the verifier's `due`."""

    def __init__(self, grace_period: timedelta) -> None:
        self._grace_period = grace_period
        self._entries: dict[str, _RetryEntry] = {}

    def get_next_retry_time(self) -> float:
        """Return the earliest retry time of a target that is not verified, or infinity if there is none."""
        return min((entry.retry_time for entry in self._entries.values() if not entry.is_verified), default=math.inf)

    def select_ready_checks(self, pending_checks: Iterable[Check], now: float) -> Iterator[Check]:
        """Yield the `pending_checks` with a target that is new, has changed or has reached its retry time at `now`.

        The entries of targets that are no longer pending are deleted.
        """
        previous_entries, self._entries = self._entries, {}
        for check in pending_checks:
            is_ready = False
            for target in check.targets:
                if (entry := previous_entries.get(target.key)) and entry.target_hash == _hash_target(target):
                    self._entries[target.key] = entry
                    is_ready |= now >= entry.retry_time
                else:
                    is_ready = True
            if is_ready:
                yield check

    def schedule_retries(self, verdicts: list[TargetVerdict], now: float) -> None:
        """Set the retry time of the target of each of `verdicts`, which was checked at `now`."""
        for verdict in verdicts:
            target = verdict.target
            first_check_time = entry.first_check_time if (entry := self._entries.get(target.key)) else now
            retry_time = self._compute_retry_time(target, now - first_check_time, now)
            is_verified = verdict.status == "verified"
            self._entries[target.key] = _RetryEntry(_hash_target(target), first_check_time, retry_time, is_verified)

    def _compute_retry_time(self, target: VerificationTarget, elapsed_seconds: float, now: float) -> float:
        """Return the next multiple of a power-of-two delay, so that targets share passes, or an earlier deadline."""
        delay: int = 2 ** int(math.log2(min(max(elapsed_seconds / 4, MIN_DELAY_SECONDS), MAX_DELAY_SECONDS)))
        aligned_time = (now // delay + 1) * delay
        end_time = target.end_time.replace(tzinfo=UTC)
        deadlines = ((end_time + age).timestamp() for age in (self._grace_period, _LAST_RECHECK_AGE))
        return min([aligned_time, *(deadline for deadline in deadlines if now < deadline)])


def _hash_target(target: VerificationTarget) -> int:
    return hash((target.end_time, target.row["span_id"]))
