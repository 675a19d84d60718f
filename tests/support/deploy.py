"""Reads the commands and settings in the files of deploy/."""

import json
import re
import subprocess

import yaml

from tests.support.harness import REPOSITORY

DEPLOY = REPOSITORY / "deploy"
CHART = DEPLOY / "helm" / "outcomegate"
MANY_RECEIVERS = DEPLOY / "helm" / "values-many-receivers.yaml"
REQUIRED_VALUES = ["--set", "image=outcomegate:test,existingSecret=outcomegate"]
SECRETS = {
    "OUTCOMEGATE_TOKEN": "the-admin-token-of-the-test",
    "INGEST_TOKEN": "the-ingest-token-of-the-test",
    "READ_TOKEN": "the-read-token-of-the-test",
}


def run_checked(*command, **options):
    """Run `command`, assert that it exits with 0, and return the completed process."""
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=280, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def read_yaml(path):
    """Return the parsed YAML file at `path`, relative to deploy/."""
    return yaml.safe_load((DEPLOY / path).read_text())


def read_dockerfile_instructions(keyword):
    """Return the argument text of each Dockerfile instruction with `keyword`."""
    text = (DEPLOY / "docker" / "Dockerfile").read_text().replace("\\\n", "")
    return re.findall(rf"^{keyword} +(?:--\S+ +)*(.+)$", text, re.MULTILINE)


def read_exec_form(keyword):
    """Return the command list of the first Dockerfile instruction with `keyword`."""
    return json.loads(read_dockerfile_instructions(keyword)[0].removeprefix("CMD "))


def read_unit_settings(unit, key):
    """Return each value of `key` in the systemd unit file `unit`."""
    return re.findall(rf"^{key}=(.+)$", (DEPLOY / "systemd" / unit).read_text(), re.MULTILINE)


def render_chart(*arguments):
    """Return the Helm chart's manifests by kind and name, rendered with `arguments`."""
    output = run_checked("helm", "template", "outcomegate", CHART, *REQUIRED_VALUES, *arguments).stdout
    return {
        (manifest["kind"], manifest["metadata"]["name"]): manifest
        for manifest in yaml.safe_load_all(output)
        if manifest
    }
