"""Validates case files and expands their cases into tasks."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from outcomegate.app.evals.documents import CASE_FILE_SUFFIXES, read_documents
from outcomegate.app.evals.schema import (
    AgentCase,
    Case,
    Grader,
    JudgeGrader,
    PromptCase,
    ShellGrader,
    SkillCase,
    TrajectoryGrader,
)
from outcomegate.app.evals.scoring.trial_ids import TaskKind
from outcomegate.app.evals.scoring.usage import UsageLimit
from outcomegate.core.config.loading import format_validation_error
from outcomegate.core.errors import UserError

RUNNER_VERIFIER_NAME = "run"
"""The verifier whose evidence states why a trial was not graded."""
_ALL_SKILLS = ""
"""Placeholder for every skill in the file, used where `expected_skill` is null."""
_PYDANTIC_MESSAGE_REPLACEMENTS = {
    "Field required": "the key is missing",
    "Unable to extract tag using discriminator 'type'": "type is missing",
    "Input tag": "the type",
    "found using 'type' does not match any of the expected tags:": "is not one of",
}


class Task(BaseModel):
    """One prompt, to be executed `runs` times.

    `Plan.fingerprint` hashes the serialized fields, so renaming or reordering them prevents resuming earlier runs.
    """

    id: str
    prompt: str
    file: Path
    fixture: Path | None
    setup: list[str]
    setup_timeout_seconds: float | None
    runs: int
    timeout_seconds: float | None
    usage_limit: UsageLimit
    graders: list[Grader] = []
    expected_skills: list[str] = []
    forbidden_skills: list[str] = []

    @property
    def skills(self) -> list[str]:
        """The expected skills, then the forbidden ones."""
        return self.expected_skills + self.forbidden_skills

    @property
    def is_trigger(self) -> bool:
        """Whether the task tests which skills its prompt invokes."""
        return bool(self.skills)

    @property
    def kind(self) -> TaskKind:
        """The kind that appears in the task's trial ids."""
        return "trigger" if self.is_trigger else "case"

    @property
    def is_graded_by_telemetry(self) -> bool:
        """Whether a grade depends on the agent's spans."""
        return self.is_trigger or any(isinstance(grader, TrajectoryGrader) for grader in self.graders)


def read_tasks(paths: Sequence[Path]) -> list[Task]:
    """Return the tasks of the case files and directories in `paths`. Raise UserError for the first invalid case."""
    tasks: dict[str, Task] = {}
    id_counts: Counter[str] = Counter()
    for file in {file.resolve(): file for path in paths for file in _list_case_files(path)}.values():
        for task in _read_case_file(file):
            id_counts[task.id] += 1
            if existing_task := tasks.get(task.id):
                if not (task.is_trigger and existing_task.prompt == task.prompt):
                    raise UserError(f"{file}: the id {task.id!r} is already used in {existing_task.file}")
                task.id += f"-{id_counts[task.id]}"
            tasks[task.id] = task
    return list(tasks.values())


def compute_digest(text: str) -> str:
    """Return the first 8 hexadecimal digits of the SHA-256 of `text`."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:8]


def _list_case_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.glob("[!.]*") if file.suffix.lower() in CASE_FILE_SUFFIXES and file.is_file())
    if not files:
        raise UserError(f"{path}: the directory contains no JSON or YAML file")
    return files


def _read_case_file(file: Path) -> list[Task]:
    entries = [entry for document in read_documents(file) for entry in _extract_entries(document)]
    tasks: list[Task] = []
    for number, entry in enumerate(entries, 1):
        try:
            tasks += _parse_entry(entry, file)
        except ValueError as error:
            location = f"case {number}: " if len(entries) > 1 else ""
            raise UserError(f"{file}: {location}{_format_case_error(error)}") from None
    if not tasks:
        raise UserError(f"{file}: the file contains no case")
    all_skills = sorted({skill for task in tasks for skill in task.skills} - {_ALL_SKILLS})
    for task in tasks:
        if task.forbidden_skills == [_ALL_SKILLS]:
            if not all_skills:
                raise UserError(f"{file}: expected_skill is null, and no case in the file specifies a skill")
            task.forbidden_skills = all_skills
    return tasks


def _extract_entries(document: Any) -> list[Any]:
    """Return the raw cases in `document`. Keys beside a list of `cases` are defaults for each of them."""
    if isinstance(document, dict) and isinstance(document.get("cases"), list):
        defaults = {key: value for key, value in document.items() if key not in ("cases", "id")}
        return [defaults | case if isinstance(case, dict) else case for case in document["cases"]]
    return document if isinstance(document, list) else [document]


def _format_case_error(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    message = format_validation_error(error)
    for original, replacement in _PYDANTIC_MESSAGE_REPLACEMENTS.items():
        message = message.replace(original, replacement)
    return message


def _parse_entry(entry: Any, file: Path) -> list[Task]:
    keys = entry.keys() if isinstance(entry, dict) else set()
    if keys & {"expected_skill", "forbidden_skill"}:
        return [_build_prompt_task(PromptCase.model_validate(entry), file)]
    if keys & {"positives", "negatives"} or ("skill" in keys and "prompt" not in keys):
        return _build_skill_tasks(SkillCase.model_validate(entry), file)
    case = AgentCase.model_validate(entry)
    return [_build_task(case, file, case.id, case.prompt, graders=_assign_grader_names(list(_expand_graders(case))))]


def _build_prompt_task(case: PromptCase, file: Path) -> Task:
    if conflicts := set(case.expected_skill) & set(case.forbidden_skill):
        raise ValueError(f"the skill {conflicts.pop()!r} is both expected and forbidden")
    forbidden = case.forbidden_skill or ([] if case.expected_skill else [_ALL_SKILLS])
    task_id = case.id or f"trigger-{compute_digest(case.prompt)}"
    return _build_task(
        case, file, task_id, case.prompt, expected_skills=case.expected_skill, forbidden_skills=forbidden
    )


def _build_skill_tasks(case: SkillCase, file: Path) -> list[Task]:
    if conflicts := set(case.positives) & set(case.negatives):
        raise ValueError(f"the prompt {conflicts.pop()!r} is both a positive and a negative")
    if not case.positives + case.negatives:
        raise ValueError("a trigger case requires positives or negatives")
    return [
        _build_task(case, file, f"{case.id or case.skill}-{compute_digest(prompt)}", prompt, **{field: [case.skill]})
        for field, prompts in (("expected_skills", case.positives), ("forbidden_skills", case.negatives))
        for prompt in prompts
    ]


def _build_task(case: Case, file: Path, task_id: str, prompt: str, **grading_fields: Any) -> Task:
    return Task(
        id=task_id,
        prompt=prompt,
        file=file.absolute(),
        fixture=_resolve_fixture(case.fixture, file) if case.fixture else None,
        setup=case.setup,
        setup_timeout_seconds=case.setup_timeout_seconds,
        runs=case.runs,
        timeout_seconds=case.timeout_seconds,
        usage_limit=UsageLimit(tokens=case.max_tokens, cost_usd=case.max_cost_usd),
        **grading_fields,
    )


def _resolve_fixture(name: str, file: Path) -> Path:
    """Return the directory `name`, relative to the case file or else to the current directory."""
    for directory in (file.parent / name, Path(name)):
        if directory.is_dir():
            return directory.resolve()
    raise ValueError(f"fixture: there is no directory {name!r} in {file.absolute().parent}")


def _expand_graders(case: AgentCase) -> Iterator[Grader]:
    """Yield the explicit graders of `case`, then those that its short-form keys imply."""
    graders = [*case.graders, *(ShellGrader.model_validate({"cmd": command}) for command in case.checks)]
    if case.rubric or case.forbidden:
        graders.append(JudgeGrader.model_validate({"rubric": case.rubric, "forbidden": case.forbidden}))
    if case.expected_tools and not any(
        isinstance(grader, TrajectoryGrader) and grader.expected_tools is None for grader in graders
    ):
        graders.append(TrajectoryGrader.model_validate({}))
    for number, grader in enumerate(graders, 1):
        if isinstance(grader, TrajectoryGrader):
            expected = case.expected_tools if grader.expected_tools is None else grader.expected_tools
            if expected is None:
                raise ValueError(f"graders[{number}]: a trajectory grader requires expected_tools in it or in the case")
            if grader.match == "single_tool" and len(expected) != 1:
                raise ValueError(
                    f"graders[{number}]: single_tool requires exactly 1 tool in expected_tools, not {len(expected)}"
                )
            grader = grader.model_copy(update={"expected_tools": expected})
        yield grader


def _assign_grader_names(graders: list[Grader]) -> list[Grader]:
    """Return `graders` with unique names. Under a shared verifier name, a later pass would supersede a failure."""
    name_counts = Counter([RUNNER_VERIFIER_NAME, *(grader.name for grader in graders if grader.name)])
    if duplicates := [name for name, count in name_counts.items() if count > 1]:
        raise ValueError(f"graders: the name {duplicates[0]!r} is already used")
    result = []
    for grader in graders:
        name, number = grader.name or grader.type, 1
        while not grader.name and name in name_counts:
            number += 1
            name = f"{grader.type}-{number}"
        name_counts[name] = 1
        result.append(grader.model_copy(update={"name": name}))
    return result
