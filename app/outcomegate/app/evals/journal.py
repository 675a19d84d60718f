"""The run directory: each trial's state, output, diff and grades, from which `--resume` continues.

File names, field names and literal values are a stored format. Runs of every release must remain readable.
"""

import fcntl
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from outcomegate.app.evals.cases import Task, compute_digest
from outcomegate.app.evals.scoring.judge_spend import JudgeCall
from outcomegate.app.evals.scoring.trial_ids import build_trial_prefix, generate_run_id
from outcomegate.app.evals.scoring.triggers import TriggerResult
from outcomegate.app.evals.scoring.usage import Usage
from outcomegate.core.atomic_files import write_atomically
from outcomegate.core.errors import UserError

RUN_FILE = "run.json"
TRIAL_FILE = "trial.json"
PROMPT_FILE = "prompt.txt"
STDOUT_FILE = "stdout.txt"
STDERR_FILE = "stderr.txt"
DIFF_FILE = "diff.patch"

TrialStage = Literal["started", "ran", "graded", "concluded", "stored"]
"""In order: started; the agent has exited; the graders have run; the telemetry is applied; written to the store."""


class Grade(BaseModel):
    """One grader's result for one trial."""

    status: Literal["verified", "failed", "unavailable"]
    detail: str
    score: float | None = None
    """None for a grader that only passes or fails."""
    version: str | None = None


class Trial(BaseModel):
    """The state of one trial, saved as TRIAL_FILE."""

    id: str
    task_id: str
    repeat: int
    """The trial's number within its task, from 1."""
    stage: TrialStage = "started"
    ending: Literal["declared", "abandoned", "unprepared", "interrupted"] = "interrupted"
    """The agent's completion, or `unprepared` if setup failed."""
    reason: str = ""
    start_ns: int = 0
    end_ns: int = 0
    root: Path | None = None
    """The temporary directory that contains the working directory."""
    has_background: bool = False
    """Whether setup left a process running, on which the graders may depend."""
    windows: list[bool] = []
    """For each progress window, whether the working directory changed."""
    grades: dict[str, Grade] = {}
    judge_calls: list[JudgeCall] = []
    usage: Usage | None = None
    """None if no telemetry was received."""
    service: str | None = None
    routing: TriggerResult | None = None
    """None unless the task is a trigger prompt."""


class Run(BaseModel):
    """The identity of a run, saved as RUN_FILE."""

    id: str
    variant: str
    fingerprint: str
    """Equal for runs with the same cases and command."""
    started: datetime
    store: Path | None = None
    """The store that contains the run's trials. None for a store at `--url`."""


class Journal:
    """Reads and writes the files of `run` in `directory`."""

    def __init__(self, directory: Path, run: Run) -> None:
        self.directory = directory
        self.run = run

    def build_trial_id(self, task: Task, repeat: int, interruption_count: int) -> str:
        """Return an id for trial number `repeat` of `task` that is valid as a file name and as an attribute value."""
        slug = re.sub(r"[^a-z0-9_-]+", "-", task.id.lower())[:60].strip("-")
        name = slug if slug == task.id else f"{slug}-{compute_digest(task.id)}"
        retry_suffix = f"-{interruption_count + 1}" if interruption_count else ""
        return f"{build_trial_prefix(self.run.id, task.kind)}{name}.{repeat:03}{retry_suffix}"

    def ensure_trial_directory(self, trial: Trial) -> Path:
        """Return the directory for the files of `trial`, creating it if necessary."""
        directory = self.directory / trial.id.removeprefix(build_trial_prefix(self.run.id))
        directory.mkdir(exist_ok=True)
        return directory

    def save_trial(self, trial: Trial) -> None:
        """Write the state of `trial` atomically."""
        _write_record(self.ensure_trial_directory(trial) / TRIAL_FILE, trial)

    def load_trials(self) -> list[Trial]:
        """Return the run's saved trials, ordered by directory name."""
        trials = []
        for path in sorted(self.directory.glob(f"*/{TRIAL_FILE}")):
            try:
                trials.append(Trial.model_validate_json(path.read_bytes()))
            except ValidationError:
                raise UserError(f"{path} is corrupt, so the run cannot be resumed") from None
        return trials


@contextmanager
def open_journal(
    runs_directory: Path, variant: str, fingerprint: str, store: Path | None, *, resume: bool
) -> Iterator[Journal]:
    """Yield the exclusively locked journal of a run in `runs_directory`.

    With `resume`, it is the latest run of `variant` that has `fingerprint`. Otherwise, or if `variant` has no run,
    it is a new run.
    """
    runs_directory.mkdir(0o700, parents=True, exist_ok=True)
    run = _find_resumable_run(runs_directory, variant, fingerprint) if resume else None
    if run is None:
        now = datetime.now(UTC)
        run = Run(id=generate_run_id(now), variant=variant, fingerprint=fingerprint, started=now, store=store)
        (runs_directory / run.id).mkdir(0o700)
        _write_record(runs_directory / run.id / RUN_FILE, run)
    with (runs_directory / run.id / RUN_FILE).open() as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"{run.id} is still running in another process") from None
        yield Journal(runs_directory / run.id, run)


def _find_resumable_run(runs_directory: Path, variant: str, fingerprint: str) -> Run | None:
    runs = [Run.model_validate_json(path.read_bytes()) for path in runs_directory.glob(f"*/{RUN_FILE}")]
    variant_runs = sorted((run for run in runs if run.variant == variant), key=lambda run: run.started, reverse=True)
    matching_run = next((run for run in variant_runs if run.fingerprint == fingerprint), None)
    if variant_runs and not matching_run:
        raise UserError(
            f"cannot resume {variant_runs[0].id}: it ran other cases or another command."
            " Omit --resume to start a new run"
        )
    return matching_run


def _write_record(path: Path, record: BaseModel) -> None:
    with write_atomically(path) as file:
        file.write(record.model_dump_json(indent=1).encode())
