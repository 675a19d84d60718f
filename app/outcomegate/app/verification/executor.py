"""Runs checks on a thread pool, within a verifier's `concurrency`, `max_per_second` and `timeout`."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import count
from queue import Empty, SimpleQueue
from typing import NamedTuple

from outcomegate.app.verification.clients.protocol import Observation
from outcomegate.app.verification.clients.retry_after import append_retry_time
from outcomegate.app.verification.clients.verifier_client import VerifierClient
from outcomegate.app.verification.targets import VerificationTarget
from outcomegate.core.time import get_utc_now

MAX_CONSECUTIVE_FAILURES = 10
"""After this many timeouts or `Retry-After` responses, the remaining checks of a pass are `unavailable` unsent."""
_MAX_BATCH_SECONDS = 1
_MAX_BATCH_SIZE = 20_000
_POLL_SECONDS = 0.1
_TIMEOUT_MARGIN_SECONDS = 2
"""Added to `timeout` before a check is abandoned, so that the client can enforce the timeout first."""


class CheckResult[Target: VerificationTarget](NamedTuple):
    """The observation of one execution of a verifier."""

    target: Target
    start_time: datetime
    observation: Observation


class _InFlightCheck[Target: VerificationTarget](NamedTuple):
    target: Target
    start_time: datetime
    deadline: float


def run_checks[Target: VerificationTarget](
    targets: Iterable[Target], client: VerifierClient, stop_event: threading.Event
) -> Iterator[list[CheckResult[Target]]]:
    """Check `targets` with `client` until `stop_event` is set, and yield the results in batches about once a second."""
    verifier = client.verifier
    start_interval = 1 / verifier.max_per_second if verifier.max_per_second else 0
    remaining_targets, pool = iter(targets), _CheckPool[Target](client)
    target, batch, failure_count = next(remaining_targets, None), [], 0
    next_start_time = last_batch_time = time.monotonic()
    try:
        while (target or pool.in_flight_count) and not stop_event.is_set():
            now = time.monotonic()
            has_capacity = pool.in_flight_count < verifier.concurrency
            next_start_time = max(next_start_time, now + (client.retry_time - get_utc_now()).total_seconds())
            if target and (skip_reason := _get_skip_reason(client, failure_count)):
                batch.append(CheckResult(target, get_utc_now(), Observation(None, skip_reason)))
                target = next(remaining_targets, None)
            elif target and has_capacity and now >= next_start_time:
                pool.submit_check(target)
                target, next_start_time = next(remaining_targets, None), now + start_interval
            else:
                wait_seconds = min(_POLL_SECONDS, next_start_time - now) if target and has_capacity else _POLL_SECONDS
                for result in pool.collect_results(wait_seconds):
                    is_failure = result.observation is client.timeout_observation or result.observation.retry_time
                    failure_count = failure_count + 1 if is_failure else 0
                    batch.append(result)
            if batch and (len(batch) >= _MAX_BATCH_SIZE or now - last_batch_time >= _MAX_BATCH_SECONDS):
                yield batch
                batch, last_batch_time = [], time.monotonic()
        if batch:
            yield batch
    finally:
        pool.stop_threads()


def _get_skip_reason(client: VerifierClient, failure_count: int) -> str | None:
    """Return why a pass starts no further check, or None. It waits for a `Retry-After` no longer than `timeout`."""
    now, is_at_limit = get_utc_now(), failure_count >= MAX_CONSECUTIVE_FAILURES
    if client.retry_time > now and (is_at_limit or client.retry_time > now + client.verifier.timeout):
        return append_retry_time("no request was sent", client.retry_time)
    if is_at_limit:
        return f"skipped: {MAX_CONSECUTIVE_FAILURES} consecutive checks {client.timeout_observation.detail}"
    return None


class _CheckPool[Target: VerificationTarget]:
    """A pool of daemon threads. With `ThreadPoolExecutor`, a driver that hangs would block the process's exit."""

    def __init__(self, client: VerifierClient) -> None:
        self._client = client
        self._check_ids = count()
        self._in_flight: dict[int, _InFlightCheck[Target]] = {}
        self._requests: SimpleQueue[tuple[int, VerificationTarget] | None] = SimpleQueue()
        self._responses: SimpleQueue[tuple[int, Observation]] = SimpleQueue()
        self._thread_count = 0
        self._busy_thread_count = 0
        """Includes the threads that are still blocked in an abandoned check."""

    @property
    def in_flight_count(self) -> int:
        return len(self._in_flight)

    def submit_check(self, target: Target) -> None:
        self._busy_thread_count += 1
        if self._busy_thread_count > self._thread_count:
            self._thread_count += 1
            threading.Thread(target=self._process_requests, name="verifier", daemon=True).start()
        check_id = next(self._check_ids)
        deadline = time.monotonic() + self._client.verifier.timeout.total_seconds() + _TIMEOUT_MARGIN_SECONDS
        self._in_flight[check_id] = _InFlightCheck(target, get_utc_now(), deadline)
        self._requests.put((check_id, target))

    def collect_results(self, wait_seconds: float) -> list[CheckResult[Target]]:
        """Return the next result within `wait_seconds`, and a timeout result for each check past its deadline."""
        observations = {}
        with suppress(Empty):
            check_id, observation = self._responses.get(timeout=wait_seconds)
            observations[check_id] = observation
            self._busy_thread_count -= 1
        if self._responses.empty():
            now = time.monotonic()
            expired_ids = (check_id for check_id, check in self._in_flight.items() if check.deadline < now)
            observations = dict.fromkeys(expired_ids, self._client.timeout_observation) | observations
        return [
            CheckResult(check.target, check.start_time, observation)
            for check_id, observation in observations.items()
            if (check := self._in_flight.pop(check_id, None))
        ]

    def stop_threads(self) -> None:
        for _ in range(self._thread_count):
            self._requests.put(None)

    def _process_requests(self) -> None:
        while request := self._requests.get():
            check_id, target = request
            self._responses.put((check_id, self._client.fetch_observation(target.bound_values)))
