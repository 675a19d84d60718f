"""The operations of the `doctor` and `init` commands."""

from pydantic import BaseModel

from outcomegate.analyzer.diagnostics.problems import Diagnosis, diagnose_telemetry
from outcomegate.analyzer.diagnostics.telemetry_summary import TelemetrySummary, summarize_telemetry
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.app.backends.operations import Operation
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.config.analysis import AnalysisPolicy


class TelemetrySummaryRequest(BaseModel):
    """The empty request of SUMMARIZE_TELEMETRY, which covers all stored telemetry."""


def _diagnose_telemetry(workspace: Workspace, policy: AnalysisPolicy, selection: Selection) -> Diagnosis:
    with workspace.analyzer.open_session(policy) as session:
        return diagnose_telemetry(session, selection)


def _summarize_telemetry(workspace: Workspace, policy: AnalysisPolicy, _: TelemetrySummaryRequest) -> TelemetrySummary:
    with workspace.analyzer.open_session(policy) as session:
        return summarize_telemetry(session)


DIAGNOSE = Operation("diagnose", Selection, Diagnosis, _diagnose_telemetry)
SUMMARIZE_TELEMETRY = Operation("summarize_telemetry", TelemetrySummaryRequest, TelemetrySummary, _summarize_telemetry)
