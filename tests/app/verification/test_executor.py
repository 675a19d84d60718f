"""The concurrency, rate limit and timeout of `run_checks`."""

import threading
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from outcomegate.app.verification import executor
from outcomegate.app.verification.clients.protocol import Observation
from outcomegate.app.verification.clients.verifier_client import VerifierClient
from outcomegate.app.verification.targets import VerificationTarget
from tests.support.target_systems import build_verifier

END_TIME = datetime(2026, 6, 1, tzinfo=UTC)


def build_target(name):
    return VerificationTarget({"trial_id": str(name), "end_time": END_TIME.replace(tzinfo=None), "span_id": None})


def run_fake_checks(fetch_observation, target_count, **settings):
    client = VerifierClient(build_verifier(type="command", command=["unused"], **settings), Path())
    client.fetch_observation = fetch_observation
    batches = executor.run_checks(map(build_target, range(target_count)), client, threading.Event())
    return [result for batch in batches for result in batch]


def test_run_checks_reaches_but_never_exceeds_concurrency():
    barrier, running, running_counts = threading.Barrier(3, timeout=30), [], []

    def fetch_observation(_):
        running.append(1)
        barrier.wait()
        running_counts.append(len(running))
        running.pop()
        return Observation(1, "")

    assert sorted(int(result.target.key) for result in run_fake_checks(fetch_observation, 12, concurrency=3)) == list(
        range(12)
    )
    assert max(running_counts) == 3


def test_run_checks_spaces_starts_by_max_per_second():
    starts = sorted(result.start_time for result in run_fake_checks(lambda _: Observation(1, ""), 6, max_per_second=20))
    assert starts[-1] - starts[0] >= timedelta(seconds=0.2)


def test_run_checks_with_hanging_client_skips_remaining_targets(monkeypatch):
    monkeypatch.setattr(executor, "_TIMEOUT_MARGIN_SECONDS", 0)
    released, requests = threading.Event(), []
    results = run_fake_checks(
        lambda values: requests.append(values) or released.wait(), 500, timeout="10ms", concurrency=5
    )
    released.set()
    assert (len(results), {result.observation.match_count for result in results}) == (500, {None})
    assert len(requests) <= 15


def test_run_checks_discards_response_after_deadline(monkeypatch):
    monkeypatch.setattr(executor, "_TIMEOUT_MARGIN_SECONDS", 0)
    second_started = threading.Event()

    def fetch_observation(values):
        if values.get_value("trial_id") == "0":
            second_started.wait()
            return Observation(7, "")
        second_started.set()
        time.sleep(0.05)
        return Observation(0, "")

    assert [
        result.observation.match_count for result in run_fake_checks(fetch_observation, 2, timeout="1s", concurrency=1)
    ] == [None, 0]
