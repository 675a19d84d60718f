"""Executes the pending rows of `delivery_attempts`. Retries are persisted as new rows, so they survive a restart."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

from outcomegate.app.runtime.background_tasks import run_in_thread
from outcomegate.app.scheduling.directory import write_report_files
from outcomegate.app.scheduling.records import Row, execute_statement, fetch_rows, insert_row, load_issued_report
from outcomegate.app.scheduling.recurring_jobs import Clock
from outcomegate.app.scheduling.webhook import post_report
from outcomegate.core.config.loading import Policy
from outcomegate.core.config.schedules import Schedule
from outcomegate.core.errors import BusyError, UserError
from outcomegate.core.storage.store import Store

_RETRY_DELAYS = [timedelta(seconds=seconds) for seconds in (5, 15, 60, 300, 900, 3600)]
"""The delay after the first failure, the second and so on. The last delay repeats."""
_MAX_RETRY_PERIOD = timedelta(hours=24)
_POLL_INTERVAL = timedelta(seconds=1)
_STORE_ERROR_DELAY = timedelta(seconds=15)
_MAX_CONCURRENT_DELIVERIES = 16

# Sorted by attempt number, so that the backlog of an unreachable webhook does not delay a new report.
_PENDING_ATTEMPTS_QUERY = f"""
    select report_id, target, attempt, schedule, scheduled_for, issued_at
    from delivery_attempts join issued_reports using (report_id)
    where status = 'pending' and due_at <= ?
    order by attempt, scheduled_for limit {_MAX_CONCURRENT_DELIVERIES}"""

_log = logging.getLogger(__name__)


class _DeliveryResult(NamedTuple):
    status: str
    detail: str | None = None
    http_status: int | None = None


@dataclass(frozen=True)
class DeliveryWorker:
    """Delivers the issued reports in `store` to the directories and webhooks of the schedules in `policy`."""

    store: Store
    policy: Policy
    clock: Clock

    async def run(self) -> None:
        """Deliver reports until the task is cancelled.

        Pending retries run immediately at start-up, because the restart may have corrected a setting.
        """
        with suppress(BusyError):  # On a full disk, the retries keep their scheduled times.
            await asyncio.to_thread(self._reset_retry_delays)
        while True:
            try:
                await self.deliver_pending()
            except Exception as error:
                _log.error("could not record a delivery: %r", error)
                await self.clock.sleep(_STORE_ERROR_DELAY)
            await self.clock.sleep(_POLL_INTERVAL)

    async def deliver_pending(self) -> None:
        """Execute every pending attempt whose `due_at` has passed, and record the results."""
        while attempts := await asyncio.to_thread(fetch_rows, self.store, _PENDING_ATTEMPTS_QUERY, self.clock.now()):
            async with asyncio.TaskGroup() as tasks:
                for attempt in attempts:
                    tasks.create_task(self._execute_attempt(attempt))

    async def _execute_attempt(self, attempt: Row) -> None:
        schedule_name, target = attempt["schedule"], attempt["target"]
        try:
            result = await self._deliver_report(attempt)
        except UserError as error:
            result = _DeliveryResult("failed", str(error))
        except Exception as error:
            _log.exception("schedule %r: internal error in the delivery to its %s", schedule_name, target)
            result = _DeliveryResult("failed", f"internal error: {type(error).__name__}")
        if result.status == "failed" and self._has_exhausted_retries(attempt):
            result = result._replace(status="abandoned")
        if result.status != "delivered":
            _log.warning("schedule %r: delivery to its %s %s: %s", schedule_name, target, result.status, result.detail)
        await run_in_thread(self._record_result, attempt, result)

    async def _deliver_report(self, attempt: Row) -> _DeliveryResult:
        schedule, scheduled_for = self._find_schedule(attempt), attempt["scheduled_for"]
        if schedule is None:
            return _DeliveryResult("abandoned", "not in the policy")
        report = await asyncio.to_thread(load_issued_report, self.store, schedule.name, scheduled_for)
        if attempt["target"] == "directory":
            base_directory = self.policy.base_directory
            file_names = await run_in_thread(write_report_files, schedule, base_directory, scheduled_for, report)
            return _DeliveryResult("delivered", ", ".join(file_names))
        http_status = await post_report(schedule, str(attempt["report_id"]), report, self.clock.now())
        if 200 <= http_status < 300:
            return _DeliveryResult("delivered", None, http_status)
        return _DeliveryResult("failed", f"HTTP status {http_status}", http_status)

    def _find_schedule(self, attempt: Row) -> Schedule | None:
        for schedule in self.policy.schedules:
            if schedule.name == attempt["schedule"] and attempt["target"] in schedule.targets:
                return schedule
        return None

    def _has_exhausted_retries(self, attempt: Row) -> bool:
        report_age: timedelta = self.clock.now() - attempt["issued_at"]
        return report_age >= _MAX_RETRY_PERIOD and attempt["attempt"] >= len(_RETRY_DELAYS)

    def _record_result(self, attempt: Row, result: _DeliveryResult) -> None:
        """Store the `result` of `attempt` and, if it failed, schedule the next attempt in the same transaction."""
        now, attempt_number = self.clock.now(), attempt["attempt"]
        delivery_key = {"report_id": attempt["report_id"], "target": attempt["target"]}
        with self.store.open_transaction() as connection:
            execute_statement(
                connection,
                """update delivery_attempts set status = ?, detail = ?, http_status = ?, attempted_at = ?
                where report_id = ? and target = ? and attempt = ?""",
                *(*result, now, *delivery_key.values(), attempt_number),
            )
            if result.status == "failed":
                retry_time = now + _RETRY_DELAYS[min(attempt_number, len(_RETRY_DELAYS)) - 1]
                retry = {"attempt": attempt_number + 1, "status": "pending", "due_at": retry_time}
                insert_row(connection, "delivery_attempts", **delivery_key, **retry)

    def _reset_retry_delays(self) -> None:
        with self.store.open_transaction() as connection:
            statement = "update delivery_attempts set due_at = least(due_at, ?) where status = 'pending'"
            execute_statement(connection, statement, self.clock.now())
