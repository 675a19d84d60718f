"""A duration that could mean months or years is an error wherever it is read."""

from datetime import UTC, datetime, timedelta

import httpx
import pytest
from pydantic import ValidationError

from outcomegate.core.errors import UserError
from outcomegate.core.time import parse_duration
from tests.support.cli import invoke_cli
from tests.support.harness import Harness, parse_policy
from tests.support.otlp import EPOCH, build_agent_span


@pytest.mark.parametrize(
    ("text", "suggestion"),
    [
        ("6M", '"6min" for minutes, or "180d" for months'),
        (" 1.5 M ", '"1.5min" for minutes, or "45d" for months'),
        ("6M2d", '"180d"'),
        ("P6M", '"180d"'),
        ("6mo", '"180d"'),
        ("1 Month", '"30d"'),
        ("2y", '"730d"'),
        ("1 year", '"365d"'),
    ],
)
def test_parse_duration_rejects_calendar_units_with_suggestion(text, suggestion):
    with pytest.raises(ValueError, match=f"ambiguous.*{suggestion}"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("6m", 360), ("6min", 360), ("6 MIN", 360), ("1H30M", 5400), ("2M30s", 150), ("500MS", 0.5), ("7D", 604800)],
)
def test_parse_duration_accepts_unambiguous_units(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    "setting",
    [
        *(f'retention.keep = "{text}"' for text in ("6M", "6m", "18m", "84m")),
        'trials.idle = "6M"',
        'limits.query_time = "6M"',
        'schedules = [{name = "monthly", cron = "0 0 1 * *", window = "1M"}]',
    ],
)
def test_policy_rejects_ambiguous_duration(setting):
    with pytest.raises(ValidationError, match="ambiguous"):
        parse_policy(setting)


@pytest.mark.parametrize(("text", "minutes"), [("6min", 6), ("45m", 45), ("1h6m", 66)])
def test_retention_accepts_unambiguous_minutes(text, minutes):
    assert parse_policy(f'retention.keep = "{text}"').retention.keep == timedelta(minutes=minutes)


def test_prune_with_ambiguous_age_removes_nothing(server):
    store = Harness(server.workspace)
    store.send_records(build_agent_span("hour-old", start=(datetime.now(UTC) - EPOCH).total_seconds() - 3600))
    arguments = ["prune", "--db", str(server.workspace.store.path), "--older-than"]
    for age in ("6M", "6m", "6mo"):
        with pytest.raises(UserError, match=r"ambiguous.*180d"):
            invoke_cli(*arguments, age)
    assert len(store.query_rows("from trials")) == 1
    assert "Would remove 1 trial" in invoke_cli(*arguments, "6min", "--dry-run").stderr


@pytest.mark.parametrize("arguments", [["gate", "--since", "6M"], ["gate", "--from", "history@6m"]])
def test_command_option_rejects_ambiguous_duration(arguments):
    with pytest.raises(UserError, match=r"ambiguous.*180d"):
        invoke_cli(*arguments)


@pytest.mark.parametrize("path", ["/api/gate", "/trials"])
def test_http_parameter_rejects_ambiguous_duration(server, path):
    headers = {"Authorization": f"Bearer {server.server_info.token}"}
    response = httpx.get(f"{server.server_info.url}{path}?since=6M", headers=headers)
    assert (response.status_code, "180d" in response.text) == (400, True)
