"""Runs the commands in deploy/ with their real settings and ports, and with paths in a temporary directory."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
from compression import zstd
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest

from tests.support.cluster import RAY_ADDRESS, RAY_ENVIRONMENT, require_only_loopback, run_ray_cluster
from tests.support.deploy import (
    DEPLOY,
    MANY_RECEIVERS,
    SECRETS,
    read_dockerfile_instructions,
    read_exec_form,
    read_unit_settings,
    read_yaml,
    render_chart,
    run_checked,
)
from tests.support.harness import COMMAND
from tests.support.otlp import EPOCH, build_agent_span, build_chat_span, build_trace_request, derive_trace_id
from tests.support.server_process import wait_until

pytestmark = pytest.mark.integration

URL = "http://127.0.0.1:4318"
IMAGE_ENVIRONMENT = dict(setting.split("=", 1) for setting in read_dockerfile_instructions("ENV"))


class Sandbox:
    """Runs commands and writes files with their installation paths relocated under `root`."""

    def __init__(self, root):
        self.root = root
        self.resolve_path("/var/lib/outcomegate").mkdir(parents=True)
        self.resolve_path("/etc/outcomegate").mkdir(parents=True)

    def rewrite_paths(self, text):
        text = text.replace("/opt/outcomegate/bin/outcomegate", COMMAND)
        text = text.replace("s3://BUCKET/PREFIX", f"{self.root}/bucket")
        return re.sub(r"/(var/lib|etc)/outcomegate", lambda match: f"{self.root}{match[0]}", text)

    def resolve_path(self, text):
        return Path(self.rewrite_paths(text))

    def write_file(self, path, text):
        self.resolve_path(path).write_text(self.rewrite_paths(text))

    def start_process(self, command, environment, **options):
        variables = {name: self.rewrite_paths(value) for name, value in environment.items()}
        variables["PATH"] = f"{Path(COMMAND).parent}:{os.environ['PATH']}"
        return subprocess.Popen(
            list(map(self.rewrite_paths, command)), env=os.environ | variables, cwd=self.root, **options
        )

    def run_command(self, command, environment):
        process = self.start_process(command, environment, stdout=subprocess.PIPE)
        return process.communicate(timeout=200)[0], process.returncode

    @contextmanager
    def run_server(self, command, environment):
        def is_ready():
            assert server.poll() is None
            with suppress(httpx.TransportError):
                return httpx.get(f"{URL}/healthz").is_success

        with self.start_process(command, environment) as server:
            try:
                wait_until(is_ready, timeout=90)
                yield
            finally:
                server.terminate()
        assert server.returncode == 0


@pytest.fixture
def sandbox(tmp_path):
    require_only_loopback()
    return Sandbox(tmp_path)


def build_auth_header(name):
    return {"authorization": f"Bearer {SECRETS[name]}"}


def expand_collector_headers(exporter):
    return {name: re.sub(r"\$\{env:(\w+)}", lambda match: SECRETS[match[1]], value) for name, value in exporter.items()}


def get_time_one_hour_ago():
    return time.time() - EPOCH.timestamp() - 3600


def send_trial():
    """Send one trial with the headers and compression in the Collector's configuration."""
    exporter = read_yaml("collector/persistent-queue.yaml")["exporters"]["otlp_http"]
    headers = expand_collector_headers(exporter["headers"])
    headers |= {"content-type": "application/x-protobuf", "content-encoding": exporter["compression"]}
    spans = build_trace_request(
        [build_agent_span("t", start=get_time_one_hour_ago()), build_chat_span("t", start=get_time_one_hour_ago())]
    )
    body = zstd.compress(spans.SerializeToString())
    httpx.post(f"{URL}/v1/traces", content=body, headers=headers, timeout=60).raise_for_status()


def send_evidence():
    record = {"trace_id": derive_trace_id("t"), "status": "pass"}
    httpx.post(
        f"{URL}/api/evidence", json=[record], headers=build_auth_header("OUTCOMEGATE_TOKEN"), timeout=60
    ).raise_for_status()


def get_verdict():
    return httpx.get(f"{URL}/api/gate", headers=build_auth_header("READ_TOKEN"), timeout=60).json()["verdict"]


def test_image_with_compose_settings_issues_reports_and_serves_metrics(sandbox):
    command = ["docker-compose", "--file", DEPLOY / "docker" / "compose.yaml", "config", "--format", "json"]
    service = json.loads(run_checked(*command, env=os.environ | SECRETS).stdout)["services"]["outcomegate"]
    assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()
    (policy,) = (volume for volume in service["volumes"] if volume["type"] == "bind")
    text = Path(policy["source"], "outcomegate.toml").read_text()
    sandbox.write_file(f"{policy['target']}/outcomegate.toml", text.replace("0 6 * * *", "* * * * * *"))

    with sandbox.run_server(
        read_exec_form("ENTRYPOINT") + read_exec_form("CMD"), IMAGE_ENVIRONMENT | service["environment"]
    ):
        assert sandbox.run_command(read_exec_form("HEALTHCHECK"), {})[1] == 0
        send_trial()
        send_evidence()
        reports = sandbox.resolve_path("/var/lib/outcomegate/reports")
        wait_until(
            lambda: any(json.loads(path.read_text())["verdict"] == "pass" for path in reports.glob("*.json")),
            timeout=90,
        )
        assert httpx.get(f"{URL}/metrics").status_code == 401
        metrics = httpx.get(f"{URL}/metrics", headers=build_auth_header("READ_TOKEN"), timeout=60).text
        run_checked("promtool", "check", "metrics", input=metrics)
    assert sandbox.run_command(read_exec_form("HEALTHCHECK"), {})[1] == 1


def test_systemd_backup_unit_copies_store_of_running_service(sandbox):
    def read_unit_command(unit):
        environment = dict(setting.split("=", 1) for setting in read_unit_settings(unit, "Environment"))
        return shlex.split(read_unit_settings(unit, "ExecStart")[0]), environment | SECRETS

    sandbox.write_file("/etc/outcomegate/outcomegate.toml", (DEPLOY / "outcomegate.toml").read_text())
    backup, environment = read_unit_command("outcomegate-backup.service")
    with sandbox.run_server(*read_unit_command("outcomegate.service")):
        send_trial()
        assert sandbox.run_command(backup, environment)[1] == 0
        send_evidence()
        assert sandbox.run_command(backup, environment)[1] == 0
    assert sandbox.run_command(["outcomegate", "gate", "--db", backup[-1]], {})[1] == 0


def prepare_pod(sandbox, *values):
    manifests = render_chart(*values)
    (container,) = manifests["StatefulSet", "outcomegate"]["spec"]["template"]["spec"]["containers"]
    directory = next(mount["mountPath"] for mount in container["volumeMounts"] if mount["name"] == "policy")
    for name, text in manifests["ConfigMap", "outcomegate"]["data"].items():
        sandbox.write_file(f"{directory}/{name}", text)
    return read_exec_form("ENTRYPOINT") + container["args"], IMAGE_ENVIRONMENT | read_container_environment(container)


def read_container_environment(container):
    return SECRETS | {setting["name"]: setting["value"] for setting in container["env"]}


def test_chart_pod_ingests_trial_and_passes_gate(sandbox):
    with sandbox.run_server(*prepare_pod(sandbox)):
        send_trial()
        assert get_verdict() == "inconclusive"
        send_evidence()
        assert get_verdict() == "pass"


def test_ray_job_joins_exports_of_several_receivers(sandbox):
    """One receiver gets the trial, another its evidence, and only the job sees both."""
    command, environment = prepare_pod(sandbox, "--values", MANY_RECEIVERS)
    for number, send_data in enumerate((send_trial, send_evidence)):
        with sandbox.run_server(command, environment | {"OUTCOMEGATE_DB": f"/var/lib/outcomegate/{number}.duckdb"}):
            send_data()
            assert get_verdict() == "inconclusive"

    job = read_yaml("ray/rayjob.yaml")["spec"]
    (container,) = job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["containers"]
    with run_ray_cluster():
        variables = read_container_environment(container) | RAY_ENVIRONMENT | {"RAY_ADDRESS": RAY_ADDRESS}
        output, status = sandbox.run_command(shlex.split(job["entrypoint"]), variables)
    assert (status, json.loads(output)["variants"][0]["outcomes"]["verified"]) == (0, 1)


AGENT = """
import json, os, sys
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
with open("done.txt", "w") as done:
    for task in range(int(sys.argv[1])):
        attributes = {"gen_ai.operation.name": "invoke_agent", "outcomegate.task.id": f"task-{task}"}
        provider.get_tracer("agent").start_span("invoke_agent", attributes=attributes).end()
        if task < int(sys.argv[2]):
            print(f"task-{task}", file=done)
provider.shutdown()
"""
ACTION_POLICY = """
[gate]
min_verified_rate = 0
max_false_success_rate = 1

[[verifiers]]
name = "done"
type = "command"
command = ["grep", "-qx", "{task_id}", "done.txt"]
"""


def run_action(directory, **inputs):
    """Run the action's last step with `inputs`, and return its exit status, outputs and job summary."""
    action = read_yaml("github-action/action.yml")
    input_values = {name: definition.get("default") for name, definition in action["inputs"].items()}
    input_values |= {name.replace("_", "-"): value for name, value in inputs.items()}
    step = action["runs"]["steps"][-1]
    variables = {
        name: input_values[re.fullmatch(r"\$\{\{ inputs\.(.+) }}", value)[1]] for name, value in step["env"].items()
    }
    outputs, summary = directory / "outputs", directory / "summary"
    outputs.write_text("")
    summary.write_text("")
    variables |= {"GITHUB_OUTPUT": outputs, "GITHUB_STEP_SUMMARY": summary}
    variables |= {"GITHUB_ACTION_PATH": DEPLOY / "github-action", "RUNNER_TEMP": directory}
    status = subprocess.run(
        ["bash", "-ec", step["run"]], env=os.environ | variables, cwd=directory, timeout=200
    ).returncode
    return status, dict(line.split("=", 1) for line in outputs.read_text().splitlines()), summary.read_text()


def test_action_compares_pull_request_with_baseline_export(tmp_path):
    (tmp_path / "outcomegate").symlink_to(sys.prefix)
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "outcomegate.toml").write_text(ACTION_POLICY)
    agent_command = f"{sys.executable} agent.py"

    status, baseline_outputs, _ = run_action(tmp_path, run=f"{agent_command} 20 20", variant="main")
    assert (status, baseline_outputs["verdict"]) == (0, "pass")

    candidate_inputs = {"variant": "pr-7, $(x)=y", "baseline_export": baseline_outputs["export"]}
    status, regressed_outputs, summary = run_action(tmp_path, run=f"{agent_command} 20 5", **candidate_inputs)
    rows = {
        row["variant"]: row
        for row in json.loads(Path(regressed_outputs["reports"], "report.json").read_text())["variants"]
    }
    assert (status, regressed_outputs["verdict"]) == (1, "fail")
    assert rows[candidate_inputs["variant"]]["comparison"]["verified_rate"]["difference"] == pytest.approx(5 / 20 - 1)
    assert "Do not ship" in summary

    status, empty_run_outputs, _ = run_action(tmp_path, run="true", **candidate_inputs)
    assert (status, empty_run_outputs["verdict"]) == (3, "inconclusive")
    assert run_action(tmp_path, run=f"{agent_command} 20 20; exit 5", **candidate_inputs) == (2, {}, "")
