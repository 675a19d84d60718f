"""Schedules on a real store, with a real webhook and a fake clock."""

import asyncio
import hmac
import json
import logging
from base64 import b64encode
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from outcomegate.app.retention.operations import PRUNE, PruneRequest
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.scheduling import issuing, webhook
from outcomegate.app.scheduling.delivery_worker import DeliveryWorker
from outcomegate.app.scheduling.issuing import ReportIssuer
from outcomegate.app.scheduling.records import fetch_rows
from outcomegate.app.scheduling.recurring_jobs import Clock, RecurringJob, ScheduledRun
from outcomegate.core.config.analysis import PolicySource
from outcomegate.core.config.loading import read_policy
from outcomegate.core.errors import UserError
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness
from tests.support.otlp import EPOCH, build_agent_span, build_chat_span
from tests.support.webhook import SECRET_PATH, run_webhook_server

DAY_SECONDS = 86400


def parse_utc(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


class FakeClock(Clock):
    """`sleep` advances the time immediately, and cancels the calling task once the time exceeds `stop_at`."""

    def __init__(self, time):
        self.time = self.stop_at = time

    def now(self):
        return self.time

    async def sleep(self, duration):
        self.time += duration
        if self.time > self.stop_at:
            raise asyncio.CancelledError

    def run_until(self, coroutine, until):
        self.stop_at = until
        with pytest.raises(asyncio.CancelledError):
            asyncio.run(coroutine)


class ScheduleDriver:
    """Drives window schedule. Its job and worker are rebuilt for each run, as they are after a server restart."""

    def __init__(self, harness, directory, settings, start=EPOCH):
        self.harness, self.directory, self.name, self.clock = harness, directory, directory.name, FakeClock(start)
        self.write_policy(settings)
        self.build_job().run_pending()

    def write_policy(self, settings):
        cron = "" if "cron" in settings else 'cron = "@daily"'
        text = f'{CUSTOM_PRICE_POLICY}\n[[schedules]]\nname = "{self.name}"\n{cron}\n{settings}'
        (self.directory / "policy.toml").write_text(text)
        self.policy = read_policy(self.directory / "policy.toml")

    def build_job(self):
        workspace, (schedule,) = self.harness.workspace, self.policy.schedules
        issuer = ReportIssuer(workspace, self.policy.to_analysis_policy(), schedule, self.clock)
        return RecurringJob(workspace.store, self.name, schedule, issuer, self.clock)

    def build_worker(self):
        return DeliveryWorker(self.harness.workspace.store, self.policy, self.clock)

    def run_at(self, time=None, **after_epoch):
        self.clock.time = time or EPOCH + timedelta(**after_epoch)
        self.build_job().run_pending()
        asyncio.run(self.build_worker().deliver_pending())

    def add_trial(self, name, start, status=None, variant=None):
        trial_id = f"{self.name} {name}"
        attributes = {"outcomegate.trial.id": trial_id, "outcomegate.variant": variant or self.name}
        self.harness.send_records(
            build_agent_span(trial_id, attributes, start=start), build_chat_span(trial_id, start=start + 1)
        )
        if status:
            self.add_verdict(name, status)

    def add_verdict(self, name, status, verifier="tests"):
        self.harness.add_evidence({"trial_id": f"{self.name} {name}", "status": status, "verifier": verifier})

    def fetch_reports(self):
        return self.harness.query_rows(
            "from gate_reports where schedule = $name order by scheduled_for", name=self.name
        )

    def fetch_windows(self):
        query = "select window_start, window_end from issued_reports where schedule = ? order by all"
        return [tuple(row.values()) for row in fetch_rows(self.harness.workspace.store, query, self.name)]

    def fetch_deliveries(self, columns="status, http_status"):
        query = f"select {columns} from report_deliveries where schedule = $name order by due_at, attempt"
        return [tuple(row.values()) for row in self.harness.query_rows(query, name=self.name)]


@pytest.fixture
def create_driver(module_store, tmp_path):
    def create(settings="", start=EPOCH):
        return ScheduleDriver(module_store, tmp_path, f'variant = "{tmp_path.name}"\n{settings}', start)

    return create


def test_window_ends_settle_period_before_run_and_empty_window_is_reported(create_driver):
    driver = create_driver(
        'settle = "5m"\nformats = ["html", "json", "markdown", "junit", "table"]\ndirectory = "out/new"'
    )
    driver.add_trial("inside", DAY_SECONDS - 301, "pass")
    driver.add_trial("on the boundary", DAY_SECONDS - 300, "fail")
    driver.run_at(seconds=DAY_SECONDS - 1)
    assert driver.fetch_reports() == []
    for days in (1, 1.5, 2, 3):
        driver.run_at(days=days)

    reports = driver.fetch_reports()
    assert [(row["verdict"], row["trials"]) for row in reports] == [("pass", 1), ("fail", 1), ("inconclusive", 0)]
    assert driver.fetch_windows()[0] == (parse_utc("2026-05-31T23:55"), parse_utc("2026-06-01T23:55"))
    directory = driver.directory / "out" / "new"
    assert {path.name for path in directory.iterdir()} == {
        f"{driver.name}-2026060{day}T000000Z.{suffix}"
        for day in (2, 3, 4)
        for suffix in ("html", "json", "md", "xml", "txt")
    }
    assert json.loads(min(directory.glob("*.json")).read_text()) == reports[0]["report"]


def test_restart_catches_up_missed_runs_and_retries_failed_delivery(tmp_path):
    path = tmp_path / "outcomegate.duckdb"
    with run_webhook_server(503, 503) as receiver:
        with closing(Workspace(path)) as workspace:
            driver = ScheduleDriver(Harness(workspace), tmp_path, f'webhook = "{receiver.url}"')
        with closing(Workspace(path)) as workspace:
            driver.harness = Harness(workspace)
            driver.run_at(days=3, hours=5)
            driver.run_at(days=3, hours=5, seconds=30)
            assert driver.fetch_windows() == [(EPOCH, EPOCH + timedelta(days=3))]
        with closing(Workspace(path)) as workspace:
            driver.harness = Harness(workspace)
            driver.build_job().run_pending()
            driver.clock.run_until(driver.build_worker().run(), until=driver.clock.time)
            assert driver.fetch_deliveries() == [("failed", 503), ("failed", 503), ("delivered", 200)]
            assert [request.headers["webhook-id"] for request in receiver.requests] == [
                driver.fetch_reports()[0]["report_id"]
            ] * 3


def test_issuer_is_idempotent_for_repeated_run(create_driver):
    driver, run_time = create_driver(), EPOCH + timedelta(days=1)
    driver.build_job().handler(ScheduledRun(run_time, run_time))
    driver.run_at(run_time)
    assert len(driver.fetch_windows()) == 1


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        # 02:30 does not exist on 29 March, and the run is at 03:00.
        ("2026-03-27T12:00", ["03-27T01:30 03-28T01:30", "03-28T01:00 03-29T01:00", "03-29T00:30 03-30T00:30"]),
        # 02:30 occurs twice on 25 October, and the next window has 25 hours.
        ("2026-10-23T12:00", ["10-23T00:30 10-24T00:30", "10-24T00:30 10-25T00:30", "10-25T00:30 10-26T01:30"]),
    ],
)
def test_windows_follow_local_time_across_daylight_saving_changes(create_driver, start, expected):
    driver = create_driver('cron = "30 2 * * *"\ntimezone = "Europe/Berlin"', parse_utc(start))
    driver.clock.run_until(driver.build_job().run(), until=parse_utc(start) + timedelta(days=3))
    assert driver.fetch_windows() == [
        tuple(parse_utc(f"2026-{time}") for time in window.split()) for window in expected
    ]


def test_recurring_job_retries_after_exception(create_driver):
    driver, calls = create_driver(), []

    def fail_once(scheduled_run):
        calls.append(scheduled_run)
        if len(calls) == 1:
            raise OSError("disk full")

    job, run_time = driver.build_job(), EPOCH + timedelta(days=1)
    job.handler = fail_once
    driver.clock.run_until(job.run(), until=run_time + timedelta(hours=1))
    assert (calls, job.failure_count) == ([ScheduledRun(run_time, run_time)] * 2, 1)


def get_revisions(row):
    return [
        (parse_utc(window["until"][:10]), window["was"], window["now"]) for window in row["report"]["revised_windows"]
    ]


def test_late_evidence_revises_window_once_under_original_policy(create_driver, monkeypatch):
    monkeypatch.setattr(issuing, "MAX_RECHECKS_PER_RUN", 1)
    driver = create_driver()
    driver.add_trial("first", 10)
    driver.add_trial("second", DAY_SECONDS + 10, "pass")
    driver.run_at(days=1)
    driver.run_at(days=2)
    driver.write_policy(f'variant = "{driver.name}"\n[gate]\nmin_trials = 50')
    driver.add_verdict("first", "pass")
    driver.add_verdict("second", "fail", "audit")
    for days in (3, 4, 5):
        driver.run_at(days=days)

    reports = driver.fetch_reports()
    assert [get_revisions(row) for row in reports] == [
        [],
        [],
        [(parse_utc("2026-06-02"), "inconclusive", "pass")],
        [(parse_utc("2026-06-03"), "pass", "fail")],
        [],
    ]
    assert [(row["verdict"], row["current_verdict"], row["revised_by"]) for row in reports[:2]] == [
        ("inconclusive", "pass", reports[2]["report_id"]),
        ("pass", "fail", reports[3]["report_id"]),
    ]


def test_invalid_policy_never_revises_window_to_pass(create_driver):
    driver = create_driver()
    valid_policy = driver.policy
    driver.add_trial("first", 10)
    driver.add_trial("second", DAY_SECONDS + 10)
    driver.run_at(days=1)
    driver.policy = valid_policy.with_source(PolicySource("policy.toml", "not valid TOML"))
    driver.add_verdict("first", "pass")
    driver.run_at(days=2)
    assert [row["current_verdict"] for row in driver.fetch_reports()] == ["inconclusive"] * 2
    driver.policy = valid_policy
    driver.add_verdict("second", "pass")
    driver.run_at(days=3)
    assert [row["current_verdict"] for row in driver.fetch_reports()[:2]] == ["pass", "inconclusive"]


def test_pruning_preserves_failure_and_detects_late_failure(store, tmp_path):
    driver = ScheduleDriver(store, tmp_path, "")
    driver.add_trial("old", 10, "fail")
    driver.add_trial("also old", DAY_SECONDS + 10, "pass")
    driver.add_trial("retained", DAY_SECONDS + 7200, "pass")
    driver.run_at(days=1)
    driver.run_at(days=2)
    assert store.backend.run_operation(PRUNE, PruneRequest(cutoff=EPOCH + timedelta(days=1, hours=1))).trials == 2
    driver.add_verdict("retained", "fail", "audit")
    driver.run_at(days=3)
    assert get_revisions(driver.fetch_reports()[2]) == [(parse_utc("2026-06-03"), "pass", "fail")]


def test_notify_change_posts_only_changed_verdicts_and_revisions(create_driver):
    with run_webhook_server() as receiver:
        driver = create_driver(f'webhook = "{receiver.url}"\nnotify = "change"\nrecheck = "1h"')
        driver.add_trial("a", 2 * DAY_SECONDS, "pass")
        driver.add_trial("b", 3 * DAY_SECONDS, "pass")
        driver.add_trial("c", 4 * DAY_SECONDS, "pass")
        for days in (1, 2, 3, 4):
            driver.run_at(days=days)
        driver.add_verdict("b", "fail", "audit")
        driver.run_at(days=5)
    assert [(request.json["selection"]["until"][:10], request.json["verdict"]) for request in receiver.requests] == [
        ("2026-06-02", "inconclusive"),
        ("2026-06-04", "pass"),
        ("2026-06-06", "pass"),
    ]


def test_baseline_without_trials_gives_inconclusive_report(create_driver):
    driver = create_driver('baseline = "unused"')
    driver.add_trial("a", 10, "pass")
    driver.run_at(days=1)
    assert [row["verdict"] for row in driver.fetch_reports()] == ["inconclusive"]


@pytest.mark.parametrize("secret", ["a raw key", "whsec_" + b64encode(b"a raw key").decode()])
def test_webhook_signature_matches_hmac_sha256(create_driver, monkeypatch, secret):
    monkeypatch.setenv("SIGNING", secret)
    with run_webhook_server() as receiver:
        create_driver(f'webhook = "{receiver.url}"\nwebhook_secret = "${{SIGNING}}"').run_at(days=1)
    (request,) = receiver.requests
    assert request.headers["webhook-timestamp"] == str(int(EPOCH.timestamp()) + DAY_SECONDS)
    signed_content = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.{request.body.decode()}"
    digest = hmac.new(b"a raw key", signed_content.encode(), "sha256").digest()
    assert request.headers["webhook-signature"] == "v1," + b64encode(digest).decode()


@pytest.mark.parametrize("secret", ["whsec_", "whsec_a", "whsec_é"])
def test_resolve_credentials_rejects_prefixed_secret_that_is_not_base64(create_driver, secret):
    with run_webhook_server() as receiver:
        (schedule,) = create_driver(f'webhook = "{receiver.url}"\nwebhook_secret = "{secret}"').policy.schedules
    with pytest.raises(UserError, match="not base64"):
        webhook.resolve_credentials(schedule)


def test_slack_message_respects_size_limits_and_escapes_names(store, tmp_path):
    with run_webhook_server() as receiver:
        driver = ScheduleDriver(store, tmp_path, f'webhook = "{receiver.url}"\nwebhook_format = "slack"')
        for number in range(14):
            driver.add_trial(number, 10, "fail", variant=f"<!channel> {number} " + "x" * 400)
        driver.run_at(days=1)
    message = receiver.requests[0].json
    header, *sections = (block["text"] for block in message["blocks"])
    assert "FAIL. Do not ship &lt;!channel&gt;" in message["text"]
    assert len(header["text"]) <= 150
    assert all(text["type"] == "plain_text" and 0 < len(text["text"]) <= 3000 for text in (header, *sections))
    assert sections[0]["text"].endswith("and 4 more")


def test_webhook_failures_are_recorded_without_url(create_driver, monkeypatch, caplog):
    caplog.set_level(logging.INFO)
    driver = create_driver('webhook = "${HOOK}"')
    driver.run_at(days=1)
    monkeypatch.setenv("HOOK", f"127.0.0.1{SECRET_PATH}")
    driver.run_at(days=1, hours=1)
    with run_webhook_server(302, None) as receiver:
        monkeypatch.setenv("HOOK", receiver.url)
        driver.run_at(days=1, hours=2)
        with monkeypatch.context() as patch:
            patch.setattr(webhook, "TIMEOUT_SECONDS", 1)
            driver.run_at(days=1, hours=3)
    driver.run_at(days=1, hours=4)
    driver.clock.time += timedelta(days=1)
    asyncio.run(driver.build_worker().deliver_pending())

    statuses, details = zip(*driver.fetch_deliveries("status, detail"), strict=True)
    assert statuses == ("failed",) * 5 + ("abandoned",)
    expected_causes = [
        "variable HOOK",
        "not an http",
        "HTTP status 302",
        "no response within",
        "ConnectError",
        "ConnectError",
    ]
    assert all(cause in detail for cause, detail in zip(expected_causes, details, strict=True)), details
    assert [request.path for request in receiver.requests] == [SECRET_PATH] * 2
    assert SECRET_PATH not in caplog.text + str(details)


def test_directory_delivery_retries_after_write_error(create_driver):
    driver = create_driver('directory = "out"')
    (driver.directory / "out").touch()
    driver.run_at(days=1)
    (driver.directory / "out").unlink()
    driver.run_at(days=1, seconds=30)
    assert driver.fetch_deliveries("target, status") == [("directory", "failed"), ("directory", "delivered")]
    assert sorted(path.suffix for path in (driver.directory / "out").iterdir()) == [".html", ".json"]
