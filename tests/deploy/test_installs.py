"""Tests of the installation commands in deploy/. They require a package index."""

import os
import shutil
import sys

import pytest

from tests.support.deploy import DEPLOY, read_dockerfile_instructions, read_yaml, run_checked
from tests.support.harness import REPOSITORY

pytestmark = pytest.mark.integration


def test_action_and_dockerfile_install_working_command(tmp_path):
    """Both use one virtual environment, so that the dependencies are downloaded once."""
    runner_environment = {
        "GITHUB_ACTION_PATH": str(DEPLOY / "github-action"),
        "RUNNER_TEMP": str(tmp_path),
        "PYTHON": sys.executable,
    }
    step = read_yaml("github-action/action.yml")["runs"]["steps"][1]
    run_checked("bash", "-eo", "pipefail", "-c", step["run"], env=os.environ | runner_environment)
    bin_directory = tmp_path / "outcomegate" / "bin"
    run_checked(bin_directory / "outcomegate", "--help")
    run_checked(bin_directory / "pip", "uninstall", "--yes", "outcomegate")

    context = tmp_path / "context"
    context.mkdir()
    for rule in (DEPLOY / "docker" / "Dockerfile.dockerignore").read_text().split():
        if rule.startswith("!"):
            source = REPOSITORY / rule[1:]
            (shutil.copytree if source.is_dir() else shutil.copy)(source, context / source.name)
    install_command = read_dockerfile_instructions("RUN")[0].replace("/src", str(context))
    run_checked("sh", "-c", install_command, env=os.environ | {"PATH": f"{bin_directory}:{os.environ['PATH']}"})
    shutil.rmtree(context)
    assert "fast-v2" in run_checked(bin_directory / "outcomegate", "demo", cwd=tmp_path).stdout
