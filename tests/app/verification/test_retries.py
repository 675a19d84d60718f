"""The backoff schedule of continuous verification."""

import math
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from outcomegate.app.verification.pending_checks import Check
from outcomegate.app.verification.retries import RetrySchedule
from outcomegate.app.verification.targets import VerificationTarget
from outcomegate.app.verification.verdicts import TargetVerdict

END_TIME = datetime(2026, 6, 1, tzinfo=UTC)


def build_target(name, end_time=END_TIME):
    return VerificationTarget({"trial_id": str(name), "end_time": end_time.replace(tzinfo=None), "span_id": None})


def build_check(target):
    return Check(target.row, [target])


def simulate_check_times(grace_period, seconds):
    schedule, check, now, times = RetrySchedule(grace_period), build_check(build_target("t")), END_TIME.timestamp(), []
    while now < END_TIME.timestamp() + seconds:
        assert list(schedule.select_ready_checks([check], now)) == [check]
        times.append(now - END_TIME.timestamp())
        schedule.schedule_retries([TargetVerdict(check, None, "unavailable", "", None)], now)
        assert not list(schedule.select_ready_checks([check], schedule.get_next_retry_time() - 0.001))
        now = schedule.get_next_retry_time()
    return times


def test_retry_schedule_backs_off_to_max_delay():
    delays = [later - earlier for earlier, later in pairwise(simulate_check_times(timedelta(0), 86_400))]
    assert (delays[0], max(delays)) == (2, 256)
    assert len(delays) < 400


def test_retry_schedule_checks_at_end_of_grace_period():
    assert 3601 in simulate_check_times(timedelta(seconds=3601), 7200)


def test_retry_schedule_rechecks_one_minute_before_recheck_period_ends():
    assert 3540 in simulate_check_times(timedelta(0), 3600)


@pytest.mark.parametrize(("status", "retry_time"), [("verified", math.inf), ("failed", 2)])
def test_retry_schedule_after_verdict_backs_off_until_target_changes(status, retry_time):
    schedule, check = RetrySchedule(timedelta(0)), build_check(build_target("t"))
    schedule.schedule_retries([TargetVerdict(build_target("t"), 1, status, "", None)], 0)
    assert (list(schedule.select_ready_checks([check], 1)), schedule.get_next_retry_time()) == ([], retry_time)
    assert list(schedule.select_ready_checks([check], 2)) == [check]
    assert list(schedule.select_ready_checks([build_check(build_target("t", END_TIME + timedelta(1)))], 1))
