"""Computes each skill's confusion matrix from the skills that trigger prompts invoked."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal

from pydantic import BaseModel

Classification = Literal["tp", "fp", "fn", "tn", "undecided"]


class TriggerResult(BaseModel):
    """The result of one trial of a trigger prompt. The field names are stored in run directories."""

    trial_id: str
    prompt: str
    expected: list[str]
    forbidden: list[str]
    fired: list[str]
    """The skills that the trial invoked."""
    is_complete: bool
    """Whether a skill that is absent from `fired` is known not to have been invoked."""

    @property
    def status(self) -> Literal["verified", "failed", "unavailable"]:
        """The trial's outcome."""
        classifications = set(self.classify_skills().values())
        if classifications & {"fp", "fn"}:
            return "failed"
        return "unavailable" if "undecided" in classifications else "verified"

    def classify_skills(self) -> dict[str, Classification]:
        """Return the classification of each expected and each forbidden skill."""

        def classify_skill(skill: str, if_invoked: Classification, if_not_invoked: Classification) -> Classification:
            return if_invoked if skill in self.fired else if_not_invoked if self.is_complete else "undecided"

        return {skill: classify_skill(skill, "tp", "fn") for skill in self.expected} | {
            skill: classify_skill(skill, "fp", "tn") for skill in self.forbidden
        }


class MisclassifiedPrompt(BaseModel):
    """A false negative if `should_fire`, and otherwise a false positive."""

    prompt: str
    trial_id: str
    should_fire: bool
    fired: list[str]


class SkillReport(BaseModel):
    """The confusion matrix of one skill. `precision` and `recall` are None if their denominator is 0."""

    skill: str
    tp: int
    fp: int
    fn: int
    tn: int
    undecided: int
    precision: float | None
    recall: float | None
    misrouted: list[MisclassifiedPrompt]


def build_skill_reports(skills: Iterable[str], results: Sequence[TriggerResult]) -> list[SkillReport]:
    """Return a report for each of `skills`, over the `results` that expect or forbid it."""
    classified = [(result, result.classify_skills()) for result in results]
    return [
        _build_skill_report(skill, [(result, by_skill[skill]) for result, by_skill in classified if skill in by_skill])
        for skill in skills
    ]


def _build_skill_report(skill: str, classified: list[tuple[TriggerResult, Classification]]) -> SkillReport:
    counts = Counter(classification for _, classification in classified)
    tp, fp, fn = counts["tp"], counts["fp"], counts["fn"]
    return SkillReport(
        skill=skill,
        tp=tp,
        fp=fp,
        fn=fn,
        tn=counts["tn"],
        undecided=counts["undecided"],
        precision=tp / (tp + fp) if tp + fp else None,
        recall=tp / (tp + fn) if tp + fn else None,
        misrouted=[
            MisclassifiedPrompt(
                prompt=result.prompt, trial_id=result.trial_id, should_fire=classification == "fn", fired=result.fired
            )
            for result, classification in classified
            if classification in ("fp", "fn")
        ],
    )
