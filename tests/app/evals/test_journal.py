"""Compatibility with run directories of release 0.1.0. The expected values are in its format."""

import json

from outcomegate.app.evals.cases import read_tasks
from outcomegate.app.evals.journal import open_journal
from outcomegate.app.evals.plan import Plan

CASES = [
    {
        "id": "a",
        "prompt": "echo done",
        "runs": 2,
        "setup": "true",
        "max_tokens": 5000,
        "expected_tools": [{"name": "read", "args": {"n": 1.5}}],
        "rubric": "Is polite",
        "graders": [{"type": "shell", "cmd": "true"}, {"type": "forbidden", "pattern": "@skip"}],
    },
    {"skill": "pdf", "positives": ["true"]},
]
# Release 0.1.0 computed this fingerprint for CASES and the command `sh`.
RUN = {"id": "run-1", "variant": "default", "fingerprint": "8c5afe37", "started": "2027-01-08T15:10:42.110072Z"}
TRIAL = {
    "id": "run-1.case.a.001",
    "task_id": "a",
    "repeat": 1,
    "stage": "concluded",
    "ending": "declared",
    "reason": "exit status 0",
    "start_ns": 1,
    "end_ns": 2,
    "root": "/tmp/outcomegate-trial-a",
    "has_background": True,
    "windows": [True],
    "grades": {"judge": {"status": "failed", "detail": "rude", "score": 0.5, "version": "m"}},
    "judge_calls": [{"model": "m", "at_ns": 2, "input_tokens": 3, "output_tokens": 4, "cache_read_tokens": 1}],
    "usage": {"tokens": 5, "cost_usd": 0.5, "llm_calls": 3, "unpriced_calls": 2, "calls_without_usage": 1},
    "service": "agent",
    "routing": {
        "trial_id": "run-1.case.a.001",
        "prompt": "true",
        "expected": ["pdf"],
        "forbidden": ["sheets"],
        "fired": ["pdf"],
        "is_complete": True,
    },
}


def test_open_journal_resumes_run_of_first_release_with_every_field(tmp_path):
    (tmp_path / "run-1" / "case.a.001").mkdir(parents=True)
    for name, content in {"cases.json": CASES, "run-1/run.json": RUN, "run-1/case.a.001/trial.json": TRIAL}.items():
        (tmp_path / name).write_text(json.dumps(content))
    plan = Plan(read_tasks([tmp_path / "cases.json"]), ["sh"])
    with open_journal(tmp_path, "default", plan.fingerprint, None, resume=True) as journal:
        (trial,) = journal.load_trials()
        assert journal.build_trial_id(plan.tasks[1], 1, 0) == "run-1.trigger.pdf-b5bea41b.001"
    assert trial.model_dump(mode="json", exclude_unset=True) == TRIAL
