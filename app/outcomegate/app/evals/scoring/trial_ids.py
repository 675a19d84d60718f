"""The ids and environment names that distinguish a run's trials from other trials in the store."""

import secrets
from datetime import datetime
from typing import Literal

TaskKind = Literal["case", "trigger"]

RUN_ID_PREFIX = "run-"
RUN_FILES_ATTRIBUTE = "outcomegate.run.files"
"""The attribute of a trial's root span whose value is the directory of its files."""

# Trigger prompts and interrupted trials have separate environments, so that the agent cases' metrics exclude them.
_TRIGGER_ENVIRONMENT_SUFFIX = "-triggers"
INTERRUPTED_ENVIRONMENT_SUFFIX = "-interrupted"


def generate_run_id(start_time: datetime) -> str:
    """Return a run id that consists of `start_time` and a random suffix."""
    return f"{RUN_ID_PREFIX}{start_time:%Y%m%d-%H%M}-{secrets.token_hex(3)}"


def build_trial_prefix(run_id: str, kind: TaskKind | None = None) -> str:
    """Return the common prefix of the trial ids of `run_id`, or of only those of `kind`."""
    return f"{run_id}.{kind}." if kind else f"{run_id}."


def build_environment_name(run_environment: str, kind: TaskKind) -> str:
    """Return the environment of the trials of `kind` in a run whose `--environment` is `run_environment`."""
    return run_environment + _TRIGGER_ENVIRONMENT_SUFFIX if kind == "trigger" else run_environment
