"""Helpers that run cases in-process, as `outcomegate run` does."""

import json
import sys
import threading
from pathlib import Path

from outcomegate.app.backends.connect import Target
from outcomegate.app.evals.cases import read_tasks
from outcomegate.app.evals.plan import Plan
from outcomegate.app.evals.runner import run_plan
from outcomegate.app.server.serve import serve_on_free_ports
from tests.support.harness import CUSTOM_PRICE_POLICY

SCRIPTED_AGENT = [sys.executable, "-S", str(Path(__file__).with_name("scripted_agent.py"))]
SHELL_AGENT = ["sh"]
"""Executes the prompt as a shell script, and sends no telemetry."""


def build_agent_script(*actions):
    """Return the prompt that makes SCRIPTED_AGENT perform `actions`."""
    return json.dumps(actions)


def run_cases(
    directory, store_path, cases, command=SHELL_AGENT, *, policy="", interrupt_event=None, url=None, **settings
):
    """Write `cases` and `policy` to `directory`, run them with the `Plan` fields `settings`, and return the report."""
    (directory / "cases.json").write_text(json.dumps(cases))
    (directory / "policy.toml").write_text(policy + CUSTOM_PRICE_POLICY)
    plan = Plan(read_tasks([directory / "cases.json"]), command, **{"wait_seconds": 0} | settings)
    target = Target(store_path, directory / "policy.toml", url)
    return run_plan(plan, target, directory / "runs", interrupt_event or threading.Event(), serve_on_free_ports)


def index_cases(report):
    """Return the cases of `report` by id."""
    return {case.id: case for case in report.cases}


def is_running(pid):
    """Return whether the process `pid` exists and is not a zombie."""
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False
