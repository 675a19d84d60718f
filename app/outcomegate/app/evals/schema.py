"""The schema of cases and graders in a case file."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator

from outcomegate.app.evals.documents import FloatLiteral
from outcomegate.app.evals.scoring.trajectory import ArgumentMode, MatchMode
from outcomegate.core.config.section import Ratio, Section

_MAX_RUNS = 10_000
_MAX_TEXT_BYTES = 120_000
"""Linux limits an environment variable or an argument to 128 KiB."""


def _coerce_to_text(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError("expected text; in YAML, put quotes around text that contains a colon")
    if isinstance(value, FloatLiteral):
        return value.source_text
    return json.dumps(value) if isinstance(value, int) else value


def _validate_text(text: str) -> str:
    """Return `text` if it is non-blank and can be passed to a subprocess."""
    if not text.strip():
        raise ValueError("the value is empty")
    if "\0" in text:
        raise ValueError("the value contains a NUL character")
    if len(text.encode()) > _MAX_TEXT_BYTES:
        raise ValueError(f"the value is over {_MAX_TEXT_BYTES:,} bytes; move long content to the fixture")
    return text


def _validate_pattern(pattern: str) -> str:
    if "\b" in pattern:
        raise ValueError(r"the value contains a backspace: between double quotes, write a word boundary as \\b")
    try:
        re.compile(pattern)
    except (re.error, OverflowError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    return pattern


def _normalize_keyword(value: Any) -> str:
    return re.sub("[- ]", "_", str(value).strip().lower())


def _reject_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError(f"expected a number, not {json.dumps(value)}")
    return value


_WRAP_IN_LIST = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Text = Annotated[str, BeforeValidator(_coerce_to_text), AfterValidator(_validate_text)]
Name = Annotated[Text, AfterValidator(str.strip)]
TextList = Annotated[list[Text], _WRAP_IN_LIST]
NameList = Annotated[list[Name], _WRAP_IN_LIST]
PositiveFloat = Annotated[float, Field(gt=0), BeforeValidator(_reject_boolean)]
PositiveInt = Annotated[int, Field(gt=0), BeforeValidator(_reject_boolean)]
RunCount = Annotated[PositiveInt, Field(le=_MAX_RUNS)]


class _CaseFileModel(Section):
    """A mapping in a case file. A null value equals an absent key. Fields with `exclude=True` are documentation."""

    model_config = ConfigDict(strict=False)

    description: Any = Field(None, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_null_values(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError(f"expected keys and values, not {data!r:.60}")
        return {key: value for key, value in data.items() if value is not None}


class ExpectedCall(_CaseFileModel):
    """An entry of `expected_tools`. Without `arguments`, it matches a call with any arguments."""

    name: Name
    arguments: dict[str, Any] | None = None

    @model_validator(mode="before")
    @classmethod
    def _expand_short_forms(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return {"name": data}
        return {{"tool": "name", "args": "arguments"}.get(key, key): value for key, value in data.items()}


ExpectedCalls = Annotated[list[ExpectedCall], _WRAP_IN_LIST, Field(max_length=500)]


class _BaseGrader(_CaseFileModel):
    name: Name = ""
    critical: bool = True


class ShellGrader(_BaseGrader):
    """Passes if `cmd` exits with status 0."""

    type: Literal["shell"] = "shell"
    cmd: Text
    timeout_seconds: PositiveFloat | None = None


class ForbiddenGrader(_BaseGrader):
    """Passes if no changed line in `paths` matches `pattern`."""

    type: Literal["forbidden"] = "forbidden"
    pattern: Annotated[Text, AfterValidator(_validate_pattern)]
    message: Text | None = None
    paths: NameList = ["*"]
    lines: Literal["added", "removed"] = "added"


class JudgeGrader(_BaseGrader):
    """Passes if a model's score against `rubric` and `forbidden` is at least `threshold`."""

    type: Literal["judge"] = "judge"
    critical: bool = False
    rubric: TextList = []
    forbidden: TextList = []
    threshold: Ratio = 0.7
    model: Name | None = None
    timeout_seconds: PositiveFloat = 120

    @model_validator(mode="after")
    def _require_rubric(self) -> Self:
        if not self.rubric and not self.forbidden:
            raise ValueError("a judge requires rubric or forbidden")
        return self


class TrajectoryGrader(_BaseGrader):
    """Passes if the score of the tool calls against `expected_tools` is at least `threshold`."""

    type: Literal["trajectory"] = "trajectory"
    expected_tools: ExpectedCalls | None = None
    match: Annotated[MatchMode, BeforeValidator(_normalize_keyword)] = "any_order"
    arguments: ArgumentMode = "exact"
    threshold: Annotated[float, Field(gt=0, le=1)] = 1


def _normalize_grader_type(data: Any) -> Any:
    return data | {"type": _normalize_keyword(data["type"])} if isinstance(data, dict) and "type" in data else data


Grader = Annotated[
    ShellGrader | ForbiddenGrader | JudgeGrader | TrajectoryGrader,
    Field(discriminator="type"),
    BeforeValidator(_normalize_grader_type),
]


class Case(_CaseFileModel):
    """The keys that every form of case accepts."""

    id: Name | None = None
    fixture: Name | None = None
    setup: TextList = []
    setup_timeout_seconds: PositiveFloat | None = None
    runs: RunCount = 1
    timeout_seconds: PositiveFloat | None = None
    max_tokens: PositiveInt | None = None
    max_cost_usd: PositiveFloat | None = None
    name: Any = Field(None, exclude=True)
    tags: Any = Field(None, exclude=True)
    metadata: Any = Field(None, exclude=True)


class AgentCase(Case):
    """A prompt and the graders of its result."""

    id: Name
    prompt: Text
    runs: RunCount = 3
    graders: Annotated[list[Grader], _WRAP_IN_LIST] = []
    expected_tools: ExpectedCalls | None = None
    checks: TextList = []
    rubric: TextList = []
    forbidden: TextList = []


class SkillCase(Case):
    """A trigger case: one skill, with the prompts that must and must not invoke it."""

    skill: Name
    positives: TextList = []
    negatives: TextList = []


class PromptCase(Case):
    """A trigger case: one prompt, with the skills that it must and must not invoke."""

    prompt: Text
    expected_skill: NameList = []
    forbidden_skill: NameList = []
