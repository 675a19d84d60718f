"""One run of a schedule: its report, revisions of earlier windows and pending deliveries, in one transaction."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID, uuid4

from outcomegate.analyzer.gate.report import Report, RevisedWindow, Verdict, get_worst_verdict
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.app.backends.operations.gate import GATE
from outcomegate.app.runtime.policy_source import has_policy_error, record_source
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.scheduling.records import Row, execute_statement, fetch_rows, insert_row, load_issued_report
from outcomegate.app.scheduling.recurring_jobs import Clock, ScheduledRun
from outcomegate.app.scheduling.window_hashes import compute_window_hashes
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.config.schedules import DeliveryTarget, Schedule

MAX_RECHECKS_PER_RUN = 48

# The windows within the recheck period, and always the latest one. The least recently checked come first.
_EARLIER_WINDOWS_QUERY = """
    select scheduled_for, window_start, window_end, window_checks.*
    from issued_reports join window_checks using (report_id)
    where schedule = ?
    qualify scheduled_for >= ? or scheduled_for = max(scheduled_for) over ()
    order by checked_at, scheduled_for"""

_LAST_WEBHOOK_DELIVERY_QUERY = """
    select max(scheduled_for) as scheduled_for, arg_max(status, (scheduled_for, attempt)) as status
    from delivery_attempts join issued_reports using (report_id)
    where schedule = ? and target = 'webhook'"""


@dataclass(frozen=True)
class _Recheck:
    """The result of evaluating an earlier `window`, a row of `_EARLIER_WINDOWS_QUERY`, on the current data."""

    window: Row
    verdict: Verdict
    content_hash: int
    trial_count: int

    @property
    def is_revision(self) -> bool:
        return bool(self.verdict != self.window["verdict"])


@dataclass(frozen=True)
class ReportIssuer:
    """The handler of a `RecurringJob` that issues the reports of `schedule`."""

    workspace: Workspace
    policy: AnalysisPolicy
    schedule: Schedule
    clock: Clock

    def __call__(self, scheduled_run: ScheduledRun) -> None:
        """Issue the report for `scheduled_run`, unless it has already been issued."""
        self.workspace.run_with_cache_recovery(lambda: self._issue_report(scheduled_run))

    def _issue_report(self, scheduled_run: ScheduledRun) -> None:
        scheduled_for = scheduled_run.last_time
        if self._is_issued(scheduled_for):
            return
        since, until = self.schedule.compute_window(scheduled_run.first_time, scheduled_for)
        generation = self._get_store_generation()
        earlier_windows = self._fetch_earlier_windows(scheduled_run.first_time)
        # Hashing precedes evaluation, so that data that arrives in between is detected as a change by the next run.
        with self.workspace.analyzer.open_session(self.policy) as session:
            earlier_bounds = [(window["window_start"], window["window_end"]) for window in earlier_windows]
            content_hash, *earlier_hashes = compute_window_hashes(session, [(since, until), *earlier_bounds])
        rechecks = self._recheck_changed_windows(earlier_windows, earlier_hashes)

        report = self._evaluate_window(since, until)
        report.schedule, report.issued_at = self.schedule.name, self.clock.now()
        revisions = [_build_revision(recheck) for recheck in rechecks if recheck.is_revision]
        report.revised_windows = sorted(revisions, key=lambda revision: revision.until)
        targets = [target for target in self.schedule.targets if target != "webhook" or self._should_notify(report)]
        self._commit_report(report, scheduled_for, content_hash, generation, rechecks, targets)

    def _is_issued(self, scheduled_for: datetime) -> bool:
        query = "select 1 from issued_reports where schedule = ? and scheduled_for = ?"
        return bool(fetch_rows(self.workspace.store, query, self.schedule.name, scheduled_for))

    def _get_store_generation(self) -> UUID:
        """Return the id that changes whenever rows are deleted from the store."""
        generation: UUID = fetch_rows(self.workspace.store, "select generation from store_info")[0]["generation"]
        return generation

    def _fetch_earlier_windows(self, run_time: datetime) -> list[Row]:
        if not self.schedule.recheck:
            return []
        min_time = run_time - self.schedule.recheck
        return fetch_rows(self.workspace.store, _EARLIER_WINDOWS_QUERY, self.schedule.name, min_time)

    def _evaluate_window(self, since: datetime, until: datetime) -> Report:
        filters = self.schedule.model_dump(include={"service", "environment", "baseline"})
        selection = Selection(variants=self.schedule.variant, since=since, until=until, **filters)
        report = GATE.handler(self.workspace, self.policy, selection)
        record_source(report, self.policy)
        return report

    def _recheck_changed_windows(self, windows: list[Row], current_hashes: list[int]) -> list[_Recheck]:
        changed_windows = [
            (window, content_hash)
            for window, content_hash in zip(windows, current_hashes, strict=True)
            if content_hash != window["content"]
        ]
        rechecks = [
            self._recheck_window(window, content_hash)
            for window, content_hash in changed_windows[:MAX_RECHECKS_PER_RUN]
        ]
        if self.policy.source.error:  # A revision to `pass` is deferred until the policy file is valid.
            return [recheck for recheck in rechecks if recheck.verdict != "pass"]
        return rechecks

    def _recheck_window(self, window: Row, content_hash: int) -> _Recheck:
        """Evaluate `window` with its original policy and selection, so that only new data can change its verdict."""
        query = "select policy, report from issued_reports where scheduled_for = ? and schedule = ?"
        (row,) = fetch_rows(self.workspace.store, query, window["scheduled_for"], self.schedule.name)
        original_report = Report.model_validate_json(row["report"])
        original_policy = AnalysisPolicy.model_validate_json(row["policy"])
        report = GATE.handler(self.workspace, original_policy, original_report.selection)
        if has_policy_error(original_report):  # The stored policy was a fallback for an invalid policy file.
            report.verdict = get_worst_verdict([report.verdict, "inconclusive"])
        trial_count = _count_trials(report)
        was_pruned = trial_count < window["trials"] and self._get_store_generation() != window["generation"]
        if was_pruned:  # The remaining trials can reveal a failure, but cannot clear one.
            verdict = report.verdict if report.verdict == "fail" else window["verdict"]
            return _Recheck(window, verdict, content_hash, window["trials"])
        return _Recheck(window, report.verdict, content_hash, trial_count)

    def _should_notify(self, report: Report) -> bool:
        """Return whether `report` is posted to the webhook, according to the schedule's `notify` setting."""
        if self.schedule.notify == "always" or report.revised_windows:
            return True
        (last_delivery,) = fetch_rows(self.workspace.store, _LAST_WEBHOOK_DELIVERY_QUERY, self.schedule.name)
        if last_delivery["status"] in (None, "abandoned"):
            return True
        last_report = load_issued_report(self.workspace.store, self.schedule.name, last_delivery["scheduled_for"])
        return _compute_verdict_signature(report) != _compute_verdict_signature(last_report)

    def _commit_report(
        self,
        report: Report,
        scheduled_for: datetime,
        content_hash: int,
        generation: UUID,
        rechecks: list[_Recheck],
        targets: list[DeliveryTarget],
    ) -> None:
        report_id, now = uuid4(), report.issued_at
        common_columns = {"report_id": report_id, "verdict": report.verdict, "trials": _count_trials(report)}
        with self.workspace.store.open_transaction() as connection:
            insert_row(
                connection,
                "issued_reports",
                schedule=self.schedule.name,
                scheduled_for=scheduled_for,
                issued_at=now,
                window_start=report.selection.since,
                window_end=report.selection.until,
                report=report.model_dump_json(),
                policy=self.policy.model_dump_json(exclude_unset=True),
                **common_columns,
            )
            window_check = {"checked_at": now, "content": content_hash, "generation": generation}
            insert_row(connection, "window_checks", **window_check, **common_columns)
            for recheck in rechecks:
                execute_statement(
                    connection,
                    """update window_checks
                    set checked_at = ?, verdict = ?, content = ?, trials = ?, revised_by = coalesce(?::uuid, revised_by)
                    where report_id = ?""",
                    *(now, recheck.verdict, recheck.content_hash, recheck.trial_count),
                    *(report_id if recheck.is_revision else None, recheck.window["report_id"]),
                )
            for target in targets:
                first_attempt = {"target": target, "attempt": 1, "status": "pending", "due_at": now}
                insert_row(connection, "delivery_attempts", report_id=report_id, **first_attempt)


def _count_trials(report: Report) -> int:
    return sum(row.trials for row in report.variants)


def _build_revision(recheck: _Recheck) -> RevisedWindow:
    window = recheck.window
    return RevisedWindow(
        report_id=str(window["report_id"]),
        since=window["window_start"],
        until=window["window_end"],
        was=window["verdict"],
        now=recheck.verdict,
    )


def _compute_verdict_signature(report: Report) -> object:
    """Return a value that changes with the overall verdict, and also when another variant stops or starts passing."""
    non_passing_rows = [row for row in report.variants if row.affects_verdict and row.verdict != "pass"]
    return report.verdict, {(row.service, row.environment, row.variant, row.verdict) for row in non_passing_rows}
