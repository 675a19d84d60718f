"""The data model and the tables of a run's report."""

from pydantic import BaseModel

from outcomegate.analyzer.gate.report import Report, Table
from outcomegate.app.evals.scoring.judge_spend import JudgeCall, JudgeSpend
from outcomegate.app.evals.scoring.trial_ids import TaskKind
from outcomegate.app.evals.scoring.triggers import SkillReport, TriggerResult
from outcomegate.core.formatting import UNKNOWN, format_fraction, format_percent, format_usd

_MAX_TEXT_LENGTH = 120


class RunSummary(BaseModel):
    """The report's inputs that are not in the store. Clients of earlier releases send these field names."""

    run_id: str
    environment: str
    baseline: str | None
    kinds: list[TaskKind]
    case_ids: list[str]
    skills: list[str]
    routings: list[TriggerResult]
    judge_calls: list[JudgeCall]
    planned_trials: int
    halted: str | None
    """The reason why the runner stopped starting trials, if it did."""


class GraderIssue(BaseModel):
    """An outcome record of a trial whose status is not `verified`."""

    trial_id: str
    grader: str | None
    status: str
    detail: str | None


class CaseReport(BaseModel):
    """The results of the trials of one agent case."""

    id: str
    success_rate: float | None = None
    """`verified / trials`. None if no trial has a verdict."""
    pass_at_k: dict[str, float] = {}
    pass_hat_k: dict[str, float] = {}
    trials: int = 0
    verified: int = 0
    false_successes: int = 0
    abandoned: int = 0
    unverified: int = 0
    faults: list[GraderIssue] = []


class RunReport(Report):
    """The gate's report on one run, with the results of its cases, its skills and its judge."""

    run_id: str
    cases: list[CaseReport]
    skills: list[SkillReport]
    judge: JudgeSpend | None

    def build_tables(self) -> list[Table]:
        """Return the gate's tables, then the run's non-empty tables."""
        run_tables = (
            self._build_case_table(),
            self._build_issue_table(),
            self._build_skill_table(),
            self._build_misclassification_table(),
            self._build_judge_table(),
        )
        return [*super().build_tables(), *(table for table in run_tables if table.rows)]

    def _build_case_table(self) -> Table:
        columns = ("Case", "Verified", "Success rate", "k", "pass@k", "pass^k", "False", "Abandoned", "Unverified")
        rows = [
            (
                case.id,
                format_fraction(case.verified, case.trials),
                format_percent(case.success_rate),
                k := max(case.pass_at_k, key=int, default=UNKNOWN),
                *(
                    _format_ratio(None if case.success_rate is None else estimates[k])
                    for estimates in (case.pass_at_k, case.pass_hat_k)
                ),
                *(f"{count:,}" for count in (case.false_successes, case.abandoned, case.unverified)),
            )
            for case in self.cases
        ]
        return Table("Cases", columns, rows)

    def _build_issue_table(self) -> Table:
        rows = [
            (issue.trial_id, issue.grader or "", issue.status, _truncate_to_line(issue.detail or ""))
            for case in self.cases
            for issue in case.faults
        ]
        return Table("Trials that were not verified", ("Trial", "Grader", "Status", "Detail"), rows)

    def _build_skill_table(self) -> Table:
        rows = [
            (
                skill.skill,
                *(f"{count:,}" for count in (skill.tp, skill.fp, skill.fn, skill.tn, skill.undecided)),
                _format_ratio(skill.precision),
                _format_ratio(skill.recall),
            )
            for skill in self.skills
        ]
        return Table("Skills", ("Skill", "TP", "FP", "FN", "TN", "Undecided", "Precision", "Recall"), rows)

    def _build_misclassification_table(self) -> Table:
        rows = [
            (
                skill.skill,
                "yes" if entry.should_fire else "no",
                ", ".join(entry.fired) or "nothing",
                _truncate_to_line(entry.prompt),
            )
            for skill in self.skills
            for entry in skill.misrouted
        ]
        return Table("Misrouted prompts", ("Skill", "Should fire", "Fired", "Prompt"), rows)

    def _build_judge_table(self) -> Table:
        rows = [
            (
                ", ".join(judge.models),
                f"{judge.calls:,}",
                *(UNKNOWN if count is None else f"{count:,}" for count in (judge.input_tokens, judge.output_tokens)),
                ("at least " if judge.unpriced_calls and judge.cost_usd is not None else "")
                + format_usd(judge.cost_usd),
            )
            for judge in filter(None, [self.judge])
        ]
        return Table("Judge cost", ("Model", "Calls", "Input tokens", "Output tokens", "Cost"), rows)


def _format_ratio(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.2f}"


def _truncate_to_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _MAX_TEXT_LENGTH else f"{line[: _MAX_TEXT_LENGTH - 1]}…"
