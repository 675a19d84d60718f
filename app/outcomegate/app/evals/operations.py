"""The store operations of `outcomegate run` and `outcomegate calibrate`."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from outcomegate.app.backends.operations import Operation
from outcomegate.app.evals.scoring.calibration import Calibration, CalibrationRequest, compute_calibration
from outcomegate.app.evals.scoring.run_report import RunReport, RunSummary
from outcomegate.app.evals.scoring.usage import TrialTelemetry, fetch_trial_telemetry
from outcomegate.core.config.analysis import AnalysisPolicy

if TYPE_CHECKING:
    from outcomegate.app.runtime.workspace import Workspace


class TelemetryRequest(BaseModel):
    """The ids of the trials whose telemetry is requested."""

    ids: list[str]


class TelemetryResponse(BaseModel):
    """The telemetry of each requested trial that has any."""

    by_trial: dict[str, TrialTelemetry]


def _fetch_telemetry(workspace: Workspace, policy: AnalysisPolicy, request: TelemetryRequest) -> TelemetryResponse:
    with workspace.analyzer.open_session(policy) as session:
        return TelemetryResponse(by_trial=fetch_trial_telemetry(session, request.ids))


def _build_report(workspace: Workspace, policy: AnalysisPolicy, run: RunSummary) -> RunReport:
    # These import the analyzer, which would slow the start of `calibrate` against a server.
    from outcomegate.app.evals.judge_pricing import price_judge_calls
    from outcomegate.app.evals.scoring.report_builder import build_run_report

    judge_spend = (
        price_judge_calls(run.judge_calls, policy, workspace.store.temporary_directory) if run.judge_calls else None
    )
    with workspace.analyzer.open_session(policy) as session:
        return build_run_report(session, run, judge_spend)


def _calibrate_judge(workspace: Workspace, policy: AnalysisPolicy, request: CalibrationRequest) -> Calibration:
    with workspace.analyzer.open_session(policy) as session:
        return compute_calibration(session, request)


OBSERVE = Operation("observe", TelemetryRequest, TelemetryResponse, _fetch_telemetry)
RUN_REPORT = Operation("run_report", RunSummary, RunReport, _build_report)
CALIBRATE = Operation("calibrate", CalibrationRequest, Calibration, _calibrate_judge)
