"""Schedules and metrics in the installed server, on the system clock."""

import json
import os
import re
import subprocess
import time
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from outcomegate.app.runtime.server_info import find_server
from tests.support.harness import COMMAND, CUSTOM_PRICE_POLICY, REPOSITORY
from tests.support.otlp import EPOCH, build_agent_span, build_chat_span, build_trace_request, derive_trace_id
from tests.support.server_process import wait_until
from tests.support.webhook import SECRET_PATH, run_webhook_server

TOKEN = "an-admin-token-for-the-test"
SECRET = "signing-secret-of-the-test"
POLICY = f"""{CUSTOM_PRICE_POLICY}
[[schedules]]
name = "often"
cron = "*/3 * * * * *"
window = "1h"
directory = "reports"
webhook = "${{REPORT_WEBHOOK}}"
webhook_secret = "{SECRET}"
"""


@pytest.fixture(scope="module")
def server_outputs(tmp_path_factory):
    """The outputs of a server that ran until a retry was delivered and a report passed."""
    directory = tmp_path_factory.mktemp("server")
    (directory / "outcomegate.toml").write_text(POLICY)
    with run_webhook_server(503) as receiver, (directory / "log").open("w") as log:
        environment = os.environ | {"REPORT_WEBHOOK": receiver.url, "OUTCOMEGATE_TOKEN": TOKEN}
        command = [COMMAND, "serve", "--grpc-port", "0", "--http-port", "0"]
        with subprocess.Popen(command, cwd=directory, env=environment, stdout=log, stderr=log) as server:
            try:
                url = wait_until(lambda: find_server(directory / "outcomegate.duckdb"), timeout=90).url
                with httpx.Client(base_url=url, headers={"authorization": f"Bearer {TOKEN}"}, timeout=60) as client:
                    responses = exercise_server(client, receiver) | {
                        "anonymous": httpx.get(f"{url}/metrics", timeout=60)
                    }
            finally:
                server.terminate()
    return responses | {"directory": directory, "requests": receiver.requests, "exit_code": server.returncode}


def exercise_server(client, receiver):
    start = time.time() - EPOCH.timestamp() - 100
    spans = build_trace_request(
        [build_agent_span("t", {"outcomegate.variant": 'v"1\n'}, start=start), build_chat_span("t", start=start)]
    )
    for body in (spans.SerializeToString(), spans.SerializeToString(), b"\xff"):
        client.post("/v1/traces", content=body, headers={"content-type": "application/x-protobuf"})
    client.post("/api/evidence", json=[{"trace_id": derive_trace_id("t"), "status": "pass"}]).raise_for_status()
    wait_until(lambda: any(request.json["verdict"] == "pass" for request in receiver.requests), timeout=90)
    query = """
        from report_deliveries where target = 'webhook'
        qualify bool_or(http_status = 503) over (partition by report_id) order by attempt"""

    def fetch_completed_attempts():
        attempts = client.post("/api/sql", json={"query": query}).json()
        return attempts if attempts and attempts[-1]["status"] == "delivered" else None

    return {
        "attempts": wait_until(fetch_completed_attempts, timeout=90),
        "metrics": client.get("/metrics").text,
        "wrong_token": client.get("/metrics", headers={"authorization": "Bearer wrong"}),
    }


def parse_samples(text):
    return {
        (sample.name.removeprefix("outcomegate_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_server_writes_report_and_retries_webhook_after_503(server_outputs):
    first, second = server_outputs["attempts"]
    assert [(row["status"], row["http_status"]) for row in (first, second)] == [("failed", 503), ("delivered", 200)]
    retry_delay = datetime.fromisoformat(second["due_at"]) - datetime.fromisoformat(first["attempted_at"])
    assert timedelta(0) < retry_delay < timedelta(seconds=30)

    rejected, accepted = (
        request for request in server_outputs["requests"] if request.headers["webhook-id"] == first["report_id"]
    )
    until = datetime.fromisoformat(accepted.json["selection"]["until"]).astimezone(UTC)
    report_file = server_outputs["directory"] / "reports" / f"often-{until:%Y%m%dT%H%M%SZ}.json"
    assert rejected.json == accepted.json == json.loads(report_file.read_text())
    assert report_file.with_suffix(".html").read_text().rstrip().endswith("</html>")
    assert server_outputs["exit_code"] == 0


def test_documented_signature_check_accepts_request_and_rejects_modified_body(server_outputs):
    namespace, request = {}, server_outputs["requests"][-1]
    exec(re.search(r"```python\n(.*?)```", (REPOSITORY / "docs/schedules.md").read_text(), re.DOTALL)[1], namespace)
    assert namespace["is_authentic"](SECRET, request.headers, request.body)
    assert not namespace["is_authentic"](SECRET, request.headers, request.body + b" ")


def test_files_and_metrics_contain_no_webhook_url_or_secret(server_outputs):
    files = [path for path in server_outputs["directory"].rglob("*") if path.is_file() and path.suffix != ".toml"]
    for content in [*(path.read_bytes() for path in files), server_outputs["metrics"].encode()]:
        assert SECRET_PATH.encode() not in content
        assert SECRET.encode() not in content


def test_metrics_count_events_and_omit_unknown_values(server_outputs):
    samples, labels = parse_samples(server_outputs["metrics"]), ("", "often", "shop", 'v"1\n')
    assert samples["ingest_items_total", "stored", "traces"] == samples["ingest_items_total", "repeated", "traces"] == 2
    assert samples["ingest_refusals_total", "400", "traces"] == 1
    assert samples["delivery_attempts_total", "often", "failed", "webhook"] == 1
    assert [samples["gate_verdict", "often", verdict] for verdict in ("pass", "inconclusive", "fail")] == [1, 0, 0]
    assert samples["gate_cost_per_verified_outcome_usd", *labels] == pytest.approx((1000 * 2 + 100 * 8) / 1e6)
    assert ("gate_quality", *labels) not in samples
    assert ("job_due_timestamp_seconds", "report often") in samples


def test_gate_metrics_require_token(server_outputs):
    names = {name for name, *_ in parse_samples(server_outputs["anonymous"].text)}
    assert "ingest_items_total" in names
    assert not any(name.startswith("gate_") for name in names)
    assert server_outputs["wrong_token"].status_code == 401


def test_docs_list_every_metric_and_alerts_use_only_exported_metrics(server_outputs):
    exported_metrics = set(re.findall(r"^# TYPE (outcomegate_\w+)", server_outputs["metrics"], re.MULTILINE))
    documented_metrics, alert_metrics = (
        set(re.findall(r"\boutcomegate_[a-z_]+[a-z]\b", (REPOSITORY / path).read_text()))
        for path in ("docs/metrics.md", "deploy/prometheus/alerts.yaml")
    )
    assert documented_metrics == exported_metrics
    assert alert_metrics <= exported_metrics
