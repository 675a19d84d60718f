"""The settings of a run, and their validation."""

import json
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from outcomegate.app.evals.cases import RUNNER_VERIFIER_NAME, Task, compute_digest
from outcomegate.app.evals.judge import JudgeEndpoint
from outcomegate.app.evals.schema import JudgeGrader
from outcomegate.app.evals.scoring.usage import UsageLimit
from outcomegate.core.config.loading import Policy
from outcomegate.core.errors import UserError

_INTERPRETER_PATTERN = re.compile(
    r"(python|pypy|node|deno|bun|tsx|ts-node|ruby|perl|php|java|uv|Rscript|(ba|da|z)?sh)[\d.]*"
)
_SCRIPT_PATTERN = re.compile(r".*\.(py|[cm]?[jt]s|rb|pl|php|java|jar|R|sh|bash)")


@dataclass(frozen=True)
class Plan:
    """The tasks of a run, the agent's command and the options of `outcomegate run`."""

    tasks: Sequence[Task]
    command: Sequence[str]
    variant: str = "default"
    environment: str = "eval"
    service: str | None = None
    """None to use the agent's `service.name`."""
    baseline: str | None = None
    jobs: int = 1
    timeout_seconds: float = 600
    """The default for tasks without `timeout_seconds`."""
    window_seconds: float = 30
    wait_seconds: float = 2
    """How long to wait for spans after the agent exits."""
    usage_limit: UsageLimit = field(default_factory=UsageLimit)
    judge: JudgeEndpoint = field(default_factory=JudgeEndpoint)
    resume: bool = False

    @property
    def trial_count(self) -> int:
        """The number of trials in a complete run."""
        return sum(task.runs for task in self.tasks)

    @property
    def fingerprint(self) -> str:
        """A hash of the tasks, command and environment, without the fields that a resumed run may change."""
        excluded_fields = {"file", "fixture", "runs", "timeout_seconds", "usage_limit"}
        tasks = sorted(task.model_dump_json(exclude=excluded_fields) for task in self.tasks)
        return compute_digest(json.dumps([tasks, list(self.command), self.environment]))

    def validate_settings(self, policy: Policy) -> None:
        """Raise UserError for a setting that is invalid or conflicts with `policy`."""
        if "/" not in self.command[0] and not shutil.which(self.command[0]):
            raise UserError(f"the agent's command {self.command[0]!r} is not on the PATH")
        for option, name in (("variant", self.variant), ("environment", self.environment), ("service", self.service)):
            if name is not None and not (name and name == name.strip() and name.isprintable()):
                raise UserError(f"--{option} ({name!r}) must be non-empty, without padding or control characters")
        if self.baseline == self.variant:
            raise UserError(f"--baseline and --variant must differ, but both are {self.baseline!r}")
        if self.judge.url and not _is_http_url(self.judge.url):
            raise UserError("--judge-url must begin with http:// or https://")
        if self.judge.key and not (self.judge.key.isascii() and self.judge.key.isprintable()):
            raise UserError("OUTCOMEGATE_JUDGE_KEY contains a character that is invalid in an HTTP header")
        grader_names = {RUNNER_VERIFIER_NAME, *(grader.name for task in self.tasks for grader in task.graders)}
        if conflicts := grader_names & {verifier.name for verifier in policy.verifiers}:
            raise UserError(f"a grader and a verifier of the policy are both named {min(conflicts)!r}: rename one")

    def collect_warnings(self, policy: Policy) -> list[str]:
        """Return a message for each reason why some trials will lack a score or an outcome under `policy`."""
        warnings = []
        judges = [grader for task in self.tasks for grader in task.graders if isinstance(grader, JudgeGrader)]
        if not all(self.judge.url and (grader.model or self.judge.model) for grader in judges):
            warnings.append("no judge is configured (--judge-url, --judge-model), so rubrics are not graded")
        ungraded_ids = [
            task.id for task in self.tasks if not (task.is_trigger or any(grader.critical for grader in task.graders))
        ]
        if ungraded_ids and not policy.verifiers:
            warnings.append(f"no grader decides the outcome of {', '.join(ungraded_ids)}")
        return warnings

    def resolve_command(self, working_directory: Path) -> list[str]:
        """Return the agent's command for execution in `working_directory`.

        A program or an interpreter's script that exists only in the current directory gets its absolute path.
        """
        arguments = list(self.command)
        path_indexes = [0] if "/" in arguments[0] else []
        interpreter_index = next(
            (index for index, argument in enumerate(arguments) if _INTERPRETER_PATTERN.fullmatch(Path(argument).name)),
            len(arguments),
        )
        later_indexes = range(interpreter_index + 1, len(arguments))
        path_indexes += [index for index in later_indexes if _SCRIPT_PATTERN.fullmatch(arguments[index])][:1]
        for index in path_indexes:
            path = arguments[index]
            if os.path.isfile(path) and not os.path.lexists(working_directory / path):  # noqa: PTH113
                arguments[index] = str(Path(path).absolute())
        return arguments


def _is_http_url(url: str) -> bool:
    try:
        return httpx.URL(url).scheme in ("http", "https")
    except httpx.InvalidURL:
        return False
