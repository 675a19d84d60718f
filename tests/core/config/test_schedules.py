"""Scheduled times, report windows and the validation of `[[schedules]]`."""

import itertools
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcomegate.core.config.loading import read_policy
from outcomegate.core.config.schedules import Schedule
from outcomegate.core.config.secrets import expand_variables
from outcomegate.core.errors import UserError

CLOCK_CHANGES = [
    ("Europe/Berlin", "2026-03-29T01:00"),
    ("Europe/Berlin", "2026-10-25T01:00"),
    ("America/New_York", "2026-03-08T07:00"),
    ("America/New_York", "2026-11-01T06:00"),
    ("America/Santiago", "2026-04-05T03:00"),
    ("America/Santiago", "2026-09-06T04:00"),
    ("Australia/Lord_Howe", "2026-04-04T15:00"),
    ("Australia/Lord_Howe", "2026-10-03T15:30"),
]


def parse_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def list_scheduled_times(schedule, time, count):
    return [time := schedule.get_next_time(time) for _ in range(count)]


@given(st.sampled_from(CLOCK_CHANGES), st.sampled_from([0, 1, 2, 3, 6, 23]), st.sampled_from([0, 15, 30, 45]))
@settings(max_examples=200)
def test_daily_schedule_runs_once_a_day_with_contiguous_windows_across_clock_change(change, hour, minute):
    zone, changed_at = change
    schedule = Schedule(name="n", cron=f"{minute} {hour} * * *", timezone=zone, window="24h", settle="5m")
    times = list_scheduled_times(schedule, parse_utc(changed_at) - timedelta(days=3), 6)
    days = [time.astimezone(ZoneInfo(zone)).date() for time in times]
    assert days == [days[0] + timedelta(days=n) for n in range(6)]
    for previous_time, time in itertools.pairwise(times):
        since, until = schedule.compute_window(time, time)
        assert until == time - timedelta(minutes=5)
        assert until - since == max(timedelta(hours=24), time - previous_time)


@given(
    st.sampled_from(CLOCK_CHANGES),
    st.sampled_from(["30 2 * * *", "30 1 * * *", "0 * * * *", "*/20 * * * *", "15 0-3 * * *"]),
    st.integers(-3 * 3600, 3 * 3600),
)
def test_latest_and_next_time_match_full_sequence_from_any_start(change, cron, offset):
    zone, changed_at = change
    schedule, now = Schedule(name="n", cron=cron, timezone=zone), parse_utc(changed_at) + timedelta(seconds=offset)
    all_times = list_scheduled_times(schedule, parse_utc(changed_at) - timedelta(hours=30), 110)
    assert schedule.get_latest_time(now) == max(time for time in all_times if time <= now)
    assert schedule.get_next_time(now) == min(time for time in all_times if time > now)


@pytest.mark.parametrize("window", ["10m", "1h"])
@pytest.mark.parametrize(("zone", "changed_at"), CLOCK_CHANGES[:6])
def test_hourly_schedule_is_unaffected_by_clock_change(zone, changed_at, window):
    schedule = Schedule(name="n", cron="@hourly", timezone=zone, window=window)
    times = list_scheduled_times(schedule, parse_utc(changed_at) - timedelta(hours=3), 6)
    assert times == [parse_utc(changed_at) + timedelta(hours=n) for n in range(-2, 4)]
    assert [schedule.compute_window(time, time) for time in times] == [(time - schedule.window, time) for time in times]


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ('cron = "0 25 * * *"', r"schedules\[1\].cron: .* bad hour"),
        ('cron = "0 6 * *"', "wrong number of fields"),
        ('cron = "0 0 30 2 *"', "day-of-month"),
        ('timezone = "Europe/Berln"', "nearest one is 'Europe/Berlin'"),
        ('timezone = "Europe"', "not a time zone"),
        ('timezone = "../x"', "not a time zone"),
        ('window = "0s"', "empty window"),
        ('formats = ["pdf"]', "formats"),
        ('webhok = "x"', "'webhook'"),
        ('webhook = "example.org/secret-path"', "must start with https://"),
        ('webhook_format = "slack"', "webhook_format needs a webhook"),
        ('[[schedules]]\nname = "Nightly"\ncron = "@daily"', "2 schedules are named 'nightly'"),
    ],
)
def test_read_policy_reports_invalid_schedule_setting(tmp_path, setting, message):
    cron = "" if setting.startswith("cron") else 'cron = "@daily"'
    (tmp_path / "policy.toml").write_text(f'[[schedules]]\nname = "nightly"\n{cron}\n{setting}')
    with pytest.raises(UserError, match=message) as error:
        read_policy(tmp_path / "policy.toml")
    assert "secret-path" not in str(error.value)


def test_expand_variables_expands_once_and_rejects_unset_variable(monkeypatch):
    monkeypatch.setenv("HOST", "a${B}\n")
    monkeypatch.setenv("EMPTY", "")
    assert expand_variables("x/${HOST}/$HOST/$${HOST}", "url") == "x/a${B}/$HOST/${HOST}"
    for name in ("EMPTY", "NEVER_SET_ANYWHERE"):
        with pytest.raises(UserError, match=f"url needs the environment variable {name},"):
            expand_variables(f"${{{name}}}", "url")
