"""Runs the standard linter for each file in deploy/."""

import shutil
import subprocess
import tomllib

import pytest

from tests.support.deploy import (
    CHART,
    DEPLOY,
    MANY_RECEIVERS,
    REQUIRED_VALUES,
    read_dockerfile_instructions,
    read_yaml,
    render_chart,
    run_checked,
)
from tests.support.harness import COMMAND, REPOSITORY

pytestmark = pytest.mark.integration


def test_dockerfile_passes_hadolint():
    run_checked("hadolint", DEPLOY / "docker" / "Dockerfile")


def test_shell_commands_pass_shellcheck():
    run_checked("shellcheck", DEPLOY / "github-action" / "gate.sh")
    run_checked("shellcheck", "--shell=sh", "-", input="\n".join(read_dockerfile_instructions("RUN")))
    for step in read_yaml("github-action/action.yml")["runs"]["steps"]:
        if "run" in step:
            run_checked("shellcheck", "--shell=bash", "-", input=step["run"])


def test_systemd_units_pass_systemd_analyze(tmp_path):
    for unit in (DEPLOY / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/outcomegate/bin/outcomegate", COMMAND))
    # A misspelled key is only a warning.
    assert "outcomegate" not in run_checked("systemd-analyze", "verify", *tmp_path.iterdir()).stderr


def test_workflow_and_action_pass_actionlint(tmp_path):
    """actionlint checks an action's metadata, and a workflow's use of it, only if the action is local."""
    run_checked("git", "init", tmp_path)
    shutil.copytree(DEPLOY / "github-action", tmp_path / "action")
    workflow = (DEPLOY / "github-action" / "workflow.yml").read_text()
    (tmp_path / ".github" / "workflows").mkdir(parents=True)
    local_workflow = workflow.replace("uses: OWNER/outcomegate/deploy/github-action@REF", "uses: ./action")
    assert local_workflow != workflow
    (tmp_path / ".github" / "workflows" / "agent-gate.yml").write_text(local_workflow)
    run_checked("actionlint", cwd=tmp_path)


def test_prometheus_config_and_alerts_pass_promtool():
    run_checked("promtool", "check", "config", "--syntax-only", DEPLOY / "prometheus" / "prometheus.yaml")
    run_checked("promtool", "check", "rules", DEPLOY / "prometheus" / "alerts.yaml")
    run_checked("promtool", "test", "rules", REPOSITORY / "tests" / "deploy" / "alerts.test.yaml")


@pytest.mark.parametrize(
    "values",
    [[], ["--values", MANY_RECEIVERS], ["--set", "tlsSecret=tls,storage.className=ssd,nodeSelector.disk=ssd"]],
)
def test_chart_passes_helm_lint_with_consistent_selectors_and_volumes(values):
    run_checked("helm", "lint", "--strict", CHART, *REQUIRED_VALUES, *values)
    manifests = render_chart(*values)
    stateful_set = manifests["StatefulSet", "outcomegate"]["spec"]
    pod = stateful_set["template"]
    headless = manifests["Service", stateful_set["serviceName"]]["spec"]
    assert headless["clusterIP"] == "None"
    assert headless["selector"].items() <= pod["metadata"]["labels"].items()
    claims = [claim["metadata"] for claim in stateful_set["volumeClaimTemplates"]]
    mounts = pod["spec"]["containers"][0]["volumeMounts"]
    assert {mount["name"] for mount in mounts} == {volume["name"] for volume in pod["spec"]["volumes"] + claims}


@pytest.mark.parametrize(
    ("values", "message"),
    [("replicas=2", "a subset of the traffic"), ("replicas=2,policy=", "require [export]"), ("image=", "set image")],
)
def test_chart_rejects_invalid_values(values, message):
    command = ["helm", "template", CHART, *REQUIRED_VALUES, "--set", values]
    assert message in subprocess.run(command, capture_output=True, text=True).stderr


def test_names_and_versions_match_across_deploy_files():
    manifests = render_chart("--values", MANY_RECEIVERS)
    resolver = read_yaml("collector/load-balancing.yaml")["exporters"]["load_balancing"]["resolver"]["dns"]
    service = manifests["Service", resolver["hostname"].rstrip("}").partition(":-")[2]]["spec"]
    assert {"name": "grpc", "port": int(resolver["port"]), "targetPort": "grpc"} in service["ports"]

    job = read_yaml("ray/rayjob.yaml")["spec"]
    (volume,) = job["rayClusterSpec"]["headGroupSpec"]["template"]["spec"]["volumes"]
    policy = tomllib.loads(manifests["ConfigMap", volume["configMap"]["name"]]["data"]["outcomegate.toml"])
    assert f"--from {policy['export']['to']} " in job["entrypoint"]

    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    assert read_yaml("helm/outcomegate/Chart.yaml")["appVersion"] == project["version"]
