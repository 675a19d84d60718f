"""Measures the overhead of `outcomegate run` per trial, including startup and the report."""

import json
import subprocess
import time

from tests.app.evals.run_helpers import SCRIPTED_AGENT, build_agent_script
from tests.benchmarks.stores import create_directory, scale_count
from tests.support.harness import COMMAND, CUSTOM_PRICE_POLICY

FIXTURE_FILE_COUNT = 100
EDIT_COMMAND = "echo fixed >> 0.py"
GRADERS = [{"type": "shell", "cmd": "true"}, {"type": "forbidden", "pattern": "@skip"}]
TRACED_CASE = {
    "prompt": build_agent_script(["chat", 1000], ["tool", "edit"], ["sh", EDIT_COMMAND]),
    "expected_tools": ["edit"],
    "max_tokens": 5000,
}


def run_benchmark():
    """Yield rows of (description, target, measurement)."""
    trial_count = scale_count(100)
    for agent, command, case in (
        ("no telemetry", ["sh"], {"prompt": EDIT_COMMAND}),
        ("spans and a token limit", SCRIPTED_AGENT, TRACED_CASE),
    ):
        directory = create_directory()
        (directory / "outcomegate.toml").write_text(f'[tools]\nread_only = ["edit"]\n{CUSTOM_PRICE_POLICY}')
        (directory / "fixture").mkdir()
        for number in range(FIXTURE_FILE_COUNT):
            (directory / "fixture" / f"{number}.py").write_text("print('a line')\n" * 100)
        case = case | {"id": "case", "fixture": "fixture", "runs": trial_count, "graders": GRADERS}
        (directory / "case.json").write_text(json.dumps(case))

        start_time = time.perf_counter()
        subprocess.run([COMMAND, "run", "case.json", "--", *command], cwd=directory, check=True, capture_output=True)
        seconds = time.perf_counter() - start_time
        records = [json.loads(file.read_text()) for file in directory.glob("*.runs/*/*/trial.json")]
        agent_seconds = sum(record["end_ns"] - record["start_ns"] for record in records) / 1e9
        description = f"Runner overhead per trial: {trial_count:,} trials, {FIXTURE_FILE_COUNT} fixture files, {agent}"
        yield description, "under 0.3 s", f"{(seconds - agent_seconds) / trial_count:.3f} s"
