"""Continuous verification in a server, which queries the store only after an ingest or at a scheduled time."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from outcomegate.app.backends import Backend
from outcomegate.app.runtime.verifier_state import VerifierState
from outcomegate.app.verification.clients.binding import UnavailableError
from outcomegate.app.verification.executor import run_checks
from outcomegate.app.verification.pending_checks import find_pending_targets, group_checks
from outcomegate.app.verification.progress import ProgressProbe
from outcomegate.app.verification.retries import RetrySchedule
from outcomegate.app.verification.runner import create_client, reconcile_effects, run_pass, store_evidence
from outcomegate.app.verification.targets import iterate_targets
from outcomegate.core.config.loading import Policy
from outcomegate.core.config.verifiers import Verifier
from outcomegate.core.time import get_utc_now

_POLL_SECONDS = 1
_RESTART_DELAY_SECONDS = 10
_FAST_QUERY_SECONDS = 0.2
_BACKOFF_FACTOR = 5
"""Under continuous ingest, the delay between passes is this multiple of the query's duration."""
_MAX_BACKOFF_SECONDS = 30
_RESCAN_FACTOR = 500
"""The same multiple without ingest. A trial can still finish then, by becoming idle or overdue."""
_MIN_RESCAN_SECONDS = 10
_MAX_RESCAN_SECONDS = 600

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class VerificationWorker:
    """The background jobs that run the verifiers, progress probes and reconciliations of `policy`."""

    backend: Backend
    policy: Policy
    state: VerifierState
    get_ingest_count: Callable[[], int]
    """Returns a counter that changes whenever telemetry is stored."""
    stop_event: threading.Event

    def create_jobs(self) -> Iterator[Callable[[], None]]:
        """Yield the jobs. Each blocks until `stop_event` is set, so it requires a dedicated thread."""
        for verifier in self.policy.verifiers:
            loop = self._run_probe_loop if verifier.kind == "progress" else self._run_verification_loop
            yield partial(self._supervise_loop, loop, verifier)
            if verifier.has_inventory:
                yield partial(self._supervise_loop, self._run_reconciliation_loop, verifier)

    def _supervise_loop(self, loop: Callable[[Verifier], None], verifier: Verifier) -> None:
        """Run `loop`, and restart it after any exception."""
        while not self.stop_event.is_set():
            try:
                loop(verifier)
            except Exception as error:
                _log.error("verifier %s: %s", verifier.name, error)
                self.stop_event.wait(_RESTART_DELAY_SECONDS)

    def _run_verification_loop(self, verifier: Verifier) -> None:
        schedule = RetrySchedule(verifier.due)
        processed_ingest_count, next_pass_time = None, math.inf
        query_seconds, backoff_seconds, is_unavailable = 0.0, 0.0, False
        while not self.stop_event.wait(max(backoff_seconds, _POLL_SECONDS)):
            backoff_seconds = 0
            if self.get_ingest_count() == processed_ingest_count and time.time() < next_pass_time:
                continue
            with self.state.get_pass_lock(verifier.name):
                processed_ingest_count, start_time = self.get_ingest_count(), time.monotonic()
                rows = find_pending_targets(self.backend.run_sql, verifier)
                # The estimate grows gradually, as a query that waited for a cache refresh is an outlier.
                query_seconds = min(time.monotonic() - start_time, 2 * query_seconds + _FAST_QUERY_SECONDS)
                checks = schedule.select_ready_checks(group_checks(rows), time.time())
                for verdicts in run_pass(self.backend, self.policy, verifier, checks, self.state, self.stop_event):
                    schedule.schedule_retries(verdicts, time.time())
                    was_unavailable = is_unavailable
                    is_unavailable = all(verdict.match_count is None for verdict in verdicts)
                    if is_unavailable and not was_unavailable:
                        _log.warning("verifier %s is unavailable: %r", verifier.name, verdicts[0].detail)
            rescan_seconds = min(max(_RESCAN_FACTOR * query_seconds, _MIN_RESCAN_SECONDS), _MAX_RESCAN_SECONDS)
            next_pass_time = min(schedule.get_next_retry_time(), time.time() + rescan_seconds)
            backoff_seconds = min(_BACKOFF_FACTOR * query_seconds, _MAX_BACKOFF_SECONDS)

    def _run_probe_loop(self, verifier: Verifier) -> None:
        probe, interval_seconds = ProgressProbe(verifier, self.policy), verifier.interval.total_seconds()
        idle_ingest_count, start_time = None, time.monotonic()
        while not self.stop_event.wait(interval_seconds - (time.monotonic() - start_time) % interval_seconds):
            ingest_count = self.get_ingest_count()
            if ingest_count == idle_ingest_count:  # No trial was open at this count, and nothing was ingested since.
                continue
            unfinished_trials = list(iterate_targets(self.backend.run_sql(probe.unfinished_trials_query)))
            open_trials, windows = probe.update_trials(unfinished_trials, get_utc_now())
            idle_ingest_count = None if open_trials else ingest_count
            with closing(create_client(self.backend, self.policy, verifier)) as client:
                for results in run_checks(open_trials, client, self.stop_event):
                    windows += probe.build_windows(results)
            store_evidence(self.backend, windows)
            self.state.count_checks(verifier.name, [str(window["status"]) for window in windows])
            self.state.last_pass_times[verifier.name] = time.time()

    def _run_reconciliation_loop(self, verifier: Verifier) -> None:
        while not self.stop_event.wait(verifier.interval.total_seconds()):
            try:
                reconcile_effects(self.backend, self.policy, verifier)
            except (TimeoutError, UnavailableError) as error:
                _log.warning("verifier %s: the inventory query failed: %r", verifier.name, str(error))
