"""Builds a run's report from the gate's report, the case results and the skill results."""

from collections.abc import Iterator
from typing import Any

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.gate.build import MAX_LISTED_TRIALS, build_report
from outcomegate.analyzer.gate.report import Check
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.analyzer.statistics.estimators import TaskCounts, estimate_pass_at_k, estimate_pass_hat_k
from outcomegate.app.evals.scoring.judge_spend import JudgeSpend
from outcomegate.app.evals.scoring.run_report import CaseReport, RunReport, RunSummary
from outcomegate.app.evals.scoring.trial_ids import build_environment_name, build_trial_prefix
from outcomegate.app.evals.scoring.triggers import SkillReport, build_skill_reports
from outcomegate.core.config.gate import Gate
from outcomegate.core.formatting import format_percent, pluralize

_BASELINE_CHECK_NAMES = ("baseline_tasks", "verified_rate_drop", "max_verified_rate_drop")
"""The only gate checks that apply to trigger prompts. The others would count a misclassified one as a false success."""


class _RunSelection(Selection):
    """Selects the trials of a run and of the baseline's latest runs, in `environments`."""

    environments: list[str]

    def build_trials_query(self, source: str = "trials") -> tuple[str, dict[str, Any]]:
        query = f"select * from {source} semi join ({read_sql(__package__, 'run_trials')}) using (trial_id)"
        return query, {
            "run_prefix": self.trial_prefix,
            "run_baseline": self.baseline,
            "run_environments": self.environments,
        }


def build_run_report(session: Session, run: RunSummary, judge_spend: JudgeSpend | None) -> RunReport:
    """Return the gate's report on the trials of `run`, extended with its cases, its skills and `judge_spend`."""
    selection = Selection(trial_prefix=build_trial_prefix(run.run_id), baseline=run.baseline)
    environments = [build_environment_name(run.environment, kind) for kind in run.kinds]
    gate_report = build_report(session, _RunSelection(**dict(selection), environments=environments))
    gate_report.selection = selection
    report = RunReport(
        **dict(gate_report),
        run_id=run.run_id,
        cases=_build_case_reports(session, run),
        skills=build_skill_reports(run.skills, run.routings),
        judge=judge_spend,
    )
    for row in report.variants:
        if row.environment != build_environment_name(run.environment, "trigger") or not row.verdict:
            continue
        if row.is_baseline:
            row.checks, row.verdict = [], None
        else:
            checks = [
                _check_undecided_prompts(run),
                *_check_skills(report.skills, session.policy.resolve_for_service(row.service).gate),
                *(check for check in row.checks if check.name in _BASELINE_CHECK_NAMES),
            ]
            row.checks = sorted(checks, key=lambda check: check.stage != "coverage")
    report.checks += _check_planned_trials(sum(row.trials for row in report.variants if not row.is_baseline), run)
    report.compute_verdicts()
    return report


def _build_case_reports(session: Session, run: RunSummary) -> list[CaseReport]:
    parameters = {"prefix": build_trial_prefix(run.run_id, "case"), "environment": run.environment}
    cases = {case_id: CaseReport(id=case_id) for case_id in run.case_ids}
    for row in session.fetch_rows(read_sql(__package__, "cases"), parameters):
        counts = [TaskCounts(row["trials"], row["verified"], 1)]
        cases[row["id"]] = CaseReport(
            **row, pass_at_k=estimate_pass_at_k(counts), pass_hat_k=estimate_pass_hat_k(counts)
        )
    return list(cases.values())


def _check_planned_trials(trial_count: int, run: RunSummary) -> Iterator[Check]:
    """Yield an inconclusive check if `trial_count` is less than planned."""
    if trial_count < run.planned_trials:
        cause = f": {run.halted}" if run.halted else ""
        yield Check(
            stage="coverage",
            name="planned_trials",
            status="inconclusive",
            value=trial_count,
            limit=run.planned_trials,
            reason=f"only {trial_count:,} of {pluralize(run.planned_trials, 'trial')} ran{cause}",
        )


def _check_undecided_prompts(run: RunSummary) -> Check:
    trial_ids = [result.trial_id for result in run.routings if "undecided" in result.classify_skills().values()]
    return Check(
        stage="coverage",
        name="undecided_prompts",
        status="inconclusive" if trial_ids else "pass",
        value=len(trial_ids),
        limit=0,
        reason=f"the invoked skills are unknown for {len(trial_ids):,} of {pluralize(len(run.routings), 'prompt')}",
        trials=trial_ids[:MAX_LISTED_TRIALS],
        trial_count=len(trial_ids),
    )


def _check_skills(skills: list[SkillReport], gate: Gate) -> Iterator[Check]:
    """Yield the precision and recall checks of `skills`. If `gate` sets neither threshold, both default to 1."""
    has_threshold = gate.min_skill_precision is not None or gate.min_skill_recall is not None
    for skill in skills:
        for metric, value, limit, should_fire in (
            ("precision", skill.precision, gate.min_skill_precision, False),
            ("recall", skill.recall, gate.min_skill_recall, True),
        ):
            if not has_threshold and value is not None:
                limit = 1
            if limit is None:
                continue
            is_violated = value is not None and value < limit
            trial_ids = [
                prompt.trial_id for prompt in skill.misrouted if is_violated and prompt.should_fire == should_fire
            ]
            measurement = "cannot be measured" if value is None else f"is {format_percent(value, limit)}"
            setting = f"min_skill_{metric} is {format_percent(limit, limit)}"
            yield Check(
                stage="floors",
                name=f"min_skill_{metric}",
                status="inconclusive" if value is None else "fail" if is_violated else "pass",
                value=value,
                limit=limit,
                reason=f"the {metric} of the skill {skill.skill} {measurement} ({setting})",
                trials=trial_ids[:MAX_LISTED_TRIALS],
                trial_count=len(trial_ids),
            )
