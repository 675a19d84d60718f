"""Runs jobs on cron schedules. Each job's watermark is persisted, so a restart skips no run."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from weakref import WeakSet

from outcomegate.app.runtime.background_tasks import run_in_thread
from outcomegate.app.scheduling.records import execute_statement, fetch_rows, insert_row
from outcomegate.core.config.cron import Cron
from outcomegate.core.storage.store import Store

_MAX_SLEEP = timedelta(seconds=30)  # The system clock may be adjusted, or the machine suspended, during a sleep.
_RETRY_DELAY = timedelta(seconds=30)

_log = logging.getLogger(__name__)


class Clock:
    """The system clock. Tests substitute a subclass."""

    def now(self) -> datetime:
        """Return the current time in UTC."""
        return datetime.now(UTC)

    async def sleep(self, duration: timedelta) -> None:
        """Suspend the calling task for `duration`."""
        await asyncio.sleep(duration.total_seconds())


SYSTEM_CLOCK = Clock()


@dataclass(frozen=True)
class ScheduledRun:
    """The range of scheduled times that one run covers. The two differ only if runs were missed."""

    first_time: datetime
    last_time: datetime


@dataclass(eq=False)
class RecurringJob:
    """Calls the blocking function `handler` at each time of `cron`, and retries it if it raises.

    `handler` must be idempotent: after a crash, it may be called again for the same scheduled times.
    """

    store: Store
    name: str
    cron: Cron
    handler: Callable[[ScheduledRun], object]
    clock: Clock = SYSTEM_CLOCK
    failure_count: int = 0
    scheduled_at: datetime | None = None
    """The scheduled time of the run that is in progress, has failed or is next."""

    async def run(self) -> None:
        """Run the job on its schedule until the task is cancelled."""
        RUNNING_JOBS.add(self)
        try:
            await self._run_loop()
        finally:
            RUNNING_JOBS.discard(self)

    def run_pending(self) -> datetime:
        """Call `handler` once if any scheduled time has passed since the watermark. Return the next scheduled time."""
        now = self.clock.now()
        self.scheduled_at = self.cron.get_next_time(self._load_watermark() or self._save_watermark(now))
        if self.scheduled_at <= now:
            scheduled_run = ScheduledRun(self.scheduled_at, self.cron.get_latest_time(now))
            self.handler(scheduled_run)
            self.scheduled_at = self.cron.get_next_time(self._save_watermark(scheduled_run.last_time))
        return self.scheduled_at

    async def _run_loop(self) -> None:
        while True:
            try:
                next_run_time = await run_in_thread(self.run_pending)
            except Exception as error:
                self.failure_count += 1
                _log.error("%s failed, and will be retried in %d s: %s", self.name, _RETRY_DELAY.total_seconds(), error)
                next_run_time = self.clock.now() + _RETRY_DELAY
            while (remaining := next_run_time - self.clock.now()) > timedelta(0):
                await self.clock.sleep(min(remaining, _MAX_SLEEP))

    def _load_watermark(self) -> datetime | None:
        rows = fetch_rows(self.store, "select done_until from recurring_jobs where name = ?", self.name)
        return rows[0]["done_until"] if rows else None

    def _save_watermark(self, watermark: datetime) -> datetime:
        with self.store.open_transaction() as connection:
            execute_statement(connection, "delete from recurring_jobs where name = ?", self.name)
            insert_row(connection, "recurring_jobs", name=self.name, done_until=watermark)
        return watermark


RUNNING_JOBS: WeakSet[RecurringJob] = WeakSet()
"""The jobs that `/metrics` reports on."""
