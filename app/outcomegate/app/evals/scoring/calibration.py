"""Measures the agreement between a judge and a reference grader on the same trials."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.core.errors import UserError
from outcomegate.core.formatting import UNKNOWN, escape_control_characters, format_percent
from outcomegate.core.text_tables import format_table

if TYPE_CHECKING:
    from outcomegate.analyzer.cache.session import Session

_VERIFIERS_QUERY = "select distinct verifier from evidence where kind in ('outcome', 'quality') order by all limit 30"


class _GraderPair(BaseModel):
    judge: str
    against: str
    """The name of the reference grader."""
    threshold: float
    """The minimum score that counts as a pass, for a grader without a verdict."""


class CalibrationRequest(_GraderPair):
    """The two graders to compare, and the trials to compare them on."""

    selection: Selection = Selection()


class Calibration(_GraderPair):
    """The confusion matrix and the agreement statistics of two graders."""

    trials: int
    """The number of trials that both graders labelled."""
    left_out: int
    """The number of the judge's trials that lack either label."""
    both_pass: int
    both_fail: int
    only_judge_passes: int
    only_judge_fails: int
    agreement: float | None
    kappa: float | None
    """Cohen's kappa. None if the agreement expected by chance is 1."""
    versions: list[str]
    disagreements: list[str]
    """The ids of the first 20 trials with different labels."""


def compute_calibration(session: Session, request: CalibrationRequest) -> Calibration:
    """Return the agreement of the graders in `request`. Raise UserError if no trial has both labels."""
    grader_pair = request.model_dump(exclude={"selection"})
    trials_query, parameters = request.selection.build_trials_query()
    query = f"with selected_trials as ({trials_query}) from ({read_sql(__package__, 'calibration')})"
    calibration = Calibration(**grader_pair, **session.fetch_rows(query, parameters | grader_pair)[0])
    if not calibration.trials:
        names = ", ".join(row["verifier"] for row in session.fetch_rows(_VERIFIERS_QUERY) if row["verifier"]) or "none"
        raise UserError(
            f"no selected trial has a label from both {request.judge!r} and {request.against!r};"
            f" verifiers in the store: {names}"
        )
    return calibration


def render_calibration(calibration: Calibration) -> str:
    """Return `calibration` as text: the confusion matrix, then the statistics."""
    judge, reference, kappa = calibration.judge, calibration.against, calibration.kappa
    matrix = format_table(
        ("", f"{reference} passes", f"{reference} fails"),
        [
            (f"{judge} passes", f"{calibration.both_pass:,}", f"{calibration.only_judge_passes:,}"),
            (f"{judge} fails", f"{calibration.only_judge_fails:,}", f"{calibration.both_fail:,}"),
        ],
    )
    properties = {
        "Trials": f"{calibration.trials:,} labelled by both, {calibration.left_out:,} left out",
        "Agreement": format_percent(calibration.agreement),
        "Cohen's kappa": f"{UNKNOWN}: every label is the same" if kappa is None else f"{kappa:.3f}",
        "Judge versions": "; ".join(calibration.versions),
        "Disagreements": ", ".join(calibration.disagreements),
    }
    return f"{matrix}\n\n" + "".join(
        f"{name}: {escape_control_characters(text)}\n" for name, text in properties.items() if text
    )
