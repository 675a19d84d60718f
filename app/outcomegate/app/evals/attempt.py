"""Executes one trial: setup, the agent, and the graders that do not depend on telemetry."""

import json
import tempfile
import threading
import time
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from outcomegate.app.evals.cases import Task
from outcomegate.app.evals.environment import EnvironmentBuilder
from outcomegate.app.evals.graders import grade_changes, grade_command_exit, grade_judge_result
from outcomegate.app.evals.journal import DIFF_FILE, PROMPT_FILE, STDERR_FILE, STDOUT_FILE, Grade, Journal, Trial
from outcomegate.app.evals.judge import redact_variant, request_judge_score
from outcomegate.app.evals.plan import Plan
from outcomegate.app.evals.processes import ExitResult, ProcessGroup, read_excerpt, to_os_string
from outcomegate.app.evals.schema import ForbiddenGrader, JudgeGrader, ShellGrader
from outcomegate.app.evals.working_directory import TEMPORARY_PREFIX, Snapshot, WorkingDirectory, remove_tree
from outcomegate.core.errors import UserError

_MAX_JUDGE_INPUT_BYTES = 60_000
_MAX_DETAIL_BYTES = 2000
_MIN_COMMAND_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class RunContext:
    """The state that all trials of a run share."""

    plan: Plan
    journal: Journal
    environment_builder: EnvironmentBuilder
    private_paths: Collection[Path]
    """Paths that must not be copied with a fixture."""
    interrupt_event: threading.Event


class _RunInterruptedError(Exception):
    pass


@dataclass
class _ProgressTracker:
    """Records, for each progress window, whether `directory` changed."""

    directory: WorkingDirectory
    window_seconds: float
    snapshot: Snapshot
    window_start_time: float = field(default_factory=time.monotonic)
    windows: list[bool] = field(default_factory=list)

    def close_window_if_elapsed(self) -> None:
        if time.monotonic() - self.window_start_time >= self.window_seconds:
            self.windows.append(self._close_window())

    def close_final_window(self, expects_change: bool) -> list[bool]:
        """Return all windows.

        An unchanged final window is omitted, because the agent spends it writing its output. The exception is a
        trial's only window, if `expects_change`.
        """
        has_changed = self._close_window()
        if has_changed or (expects_change and not self.windows):
            self.windows.append(has_changed)
        return self.windows

    def _close_window(self) -> bool:
        previous_snapshot = self.snapshot
        self.snapshot, self.window_start_time = self.directory.take_snapshot(), time.monotonic()
        return previous_snapshot != self.snapshot


class Attempt:
    """One execution of `trial`, on a worker thread."""

    def __init__(self, context: RunContext, task: Task, trial: Trial) -> None:
        self.task = task
        self.trial = trial
        self.stop_reason: str | None = None
        """Set by the scheduler's thread to stop the agent."""
        self.agent_start_time: float | None = None
        """On the monotonic clock. None while the agent is not running."""
        self._context = context
        self._process_cleanup = ExitStack()
        self._timeout_seconds = task.timeout_seconds or context.plan.timeout_seconds

    def execute_trial(self) -> None:
        """Advance the trial from its current stage to `graded`. An interrupted trial stays at the stage it reached."""
        trial = self.trial
        try:
            with self._process_cleanup:
                if trial.stage == "started":
                    self._run_setup_and_agent()
                    can_run_commands = True
                else:
                    can_run_commands = not trial.has_background and self._get_directory().path.is_dir()
                if trial.ending == "declared":
                    self._run_graders(can_run_commands)
            trial.stage = "graded"
            self._context.journal.save_trial(trial)
        except _RunInterruptedError:
            pass
        finally:
            if trial.root and trial.stage != "ran":
                remove_tree(trial.root)

    def _get_directory(self) -> WorkingDirectory:
        assert self.trial.root
        return WorkingDirectory(self.trial.root, self.task.fixture)

    def _get_file_path(self, name: str) -> Path:
        return self._context.journal.ensure_trial_directory(self.trial) / name

    def _run_setup_and_agent(self) -> None:
        trial, journal = self.trial, self._context.journal
        trial.root = Path(tempfile.mkdtemp(prefix=TEMPORARY_PREFIX)).resolve()
        journal.save_trial(trial)
        directory = self._get_directory()
        if setup_error := self._run_setup(directory):
            trial.ending, trial.reason, trial.end_ns = "unprepared", setup_error, time.time_ns()
            return
        progress = _ProgressTracker(directory, self._context.plan.window_seconds, directory.save_initial_state())
        exit_result = self._run_agent(directory.path, progress)
        trial.ending = "declared" if exit_result.status == 0 else "abandoned"
        trial.reason = exit_result.message
        if exit_result.status:
            stderr = read_excerpt(self._get_file_path(STDERR_FILE), _MAX_DETAIL_BYTES)
            trial.reason = f"{exit_result.message}\n{stderr}".strip()
        if not self.task.is_trigger:
            trial.windows = progress.close_final_window(bool(self.task.fixture) or exit_result.status is None)
        changes = directory.compute_changes()
        self._get_file_path(DIFF_FILE).write_bytes("".join(change.patch for change in changes).encode(errors="replace"))
        for grader in self.task.graders:
            if isinstance(grader, ForbiddenGrader) and trial.ending == "declared":
                trial.grades[grader.name] = grade_changes(grader, changes)
        trial.stage = "ran"
        journal.save_trial(trial)

    def _run_setup(self, directory: WorkingDirectory) -> str | None:
        """Copy the fixture and run the setup commands. Return an error message, or None on success."""
        try:
            directory.copy_fixture(self._context.private_paths)
        except OSError as error:
            return f"the fixture could not be copied: {error}"[:_MAX_DETAIL_BYTES]
        for number, command in enumerate(self.task.setup, 1):
            group, exit_result, output = self._run_command(
                command, f"setup-{number}.txt", self.task.setup_timeout_seconds
            )
            if exit_result.status != 0:
                return f"setup failed: {command.strip()}: {exit_result.message}\n{output}".strip()
            self.trial.has_background |= group.is_alive()
        return None

    def _run_agent(self, directory: Path, progress: _ProgressTracker) -> ExitResult:
        context, trial = self._context, self.trial
        command = context.plan.resolve_command(directory)
        prompt_path, stdout_path, stderr_path = map(self._get_file_path, (PROMPT_FILE, STDOUT_FILE, STDERR_FILE))
        prompt_path.write_bytes(self.task.prompt.encode())
        self._raise_if_interrupted()
        trial.start_ns, self.agent_start_time = time.time_ns(), time.monotonic()
        try:
            with prompt_path.open("rb") as stdin:
                environment = context.environment_builder.build_agent_environment(self.task, trial, directory)
                group = ProcessGroup(command, directory, environment, stdout_path, stderr_path, stdin)
        except OSError as error:
            raise UserError(f"cannot start the agent's command {command[0]!r}: {error.strerror}") from None
        self._process_cleanup.callback(group.terminate)

        def poll_stop_reason() -> str | None:
            self._raise_if_interrupted()
            progress.close_window_if_elapsed()
            return self.stop_reason

        exit_result = group.wait_for_leader(self._timeout_seconds, poll_stop_reason)
        trial.end_ns, self.agent_start_time = time.time_ns(), None
        group.wait_for_exit()
        group.terminate()
        return exit_result

    def _run_graders(self, can_run_commands: bool) -> None:
        trial = self.trial
        for number, grader in enumerate(self.task.graders, 1):
            if grader.name in trial.grades or not isinstance(grader, ShellGrader | JudgeGrader):
                continue
            self._raise_if_interrupted()
            if isinstance(grader, JudgeGrader):
                trial.grades[grader.name] = self._run_judge(grader, f"grader-{number}.json")
            elif can_run_commands:
                _, exit_result, output = self._run_command(grader.cmd, f"grader-{number}.txt", grader.timeout_seconds)
                trial.grades[grader.name] = grade_command_exit(grader, exit_result, output)
            else:
                detail = "the run was interrupted, and the working directory or a setup process no longer exists"
                trial.grades[grader.name] = Grade(status="unavailable", detail=detail)
            self._context.journal.save_trial(trial)

    def _run_judge(self, grader: JudgeGrader, log_name: str) -> Grade:
        plan, prompt = self._context.plan, self.task.prompt
        output, diff = (
            read_excerpt(self._get_file_path(name), _MAX_JUDGE_INPUT_BYTES) for name in (STDOUT_FILE, DIFF_FILE)
        )
        output = redact_variant(output, plan.variant, " ".join([prompt, *grader.rubric, *grader.forbidden]))
        result = request_judge_score(plan.judge, grader, prompt, output, diff, self._context.interrupt_event.wait)
        if result.score is None:
            self._raise_if_interrupted()
        self.trial.judge_calls += result.calls
        self._get_file_path(log_name).write_text(json.dumps(result.transcript, indent=1))
        return grade_judge_result(grader, result)

    def _run_command(
        self, command: str, log_name: str, timeout_seconds: float | None
    ) -> tuple[ProcessGroup, ExitResult, str]:
        """Run a setup or grader `command`. Return its process group, its exit result and an excerpt of its output."""
        directory, log_path = self._get_directory().path, self._get_file_path(log_name)
        directory.mkdir(parents=True, exist_ok=True)
        environment = self._context.environment_builder.build_command_environment(self.task, self.trial, directory)
        # Without -e, the exit status of a script's last line would mask an earlier failure.
        options = "-ec" if "\n" in command.strip() else "-c"
        group = ProcessGroup(["/bin/sh", options, to_os_string(command)], directory, environment, log_path)
        self._process_cleanup.callback(group.terminate)
        timeout_seconds = timeout_seconds or max(self._timeout_seconds, _MIN_COMMAND_TIMEOUT_SECONDS)
        exit_result = group.wait_for_leader(timeout_seconds, self._raise_if_interrupted)
        return group, exit_result, read_excerpt(log_path, _MAX_DETAIL_BYTES)

    def _raise_if_interrupted(self) -> None:
        if self._context.interrupt_event.is_set():
            raise _RunInterruptedError
