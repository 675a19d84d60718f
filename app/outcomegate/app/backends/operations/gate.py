"""The operation that builds the gate report."""

from typing import TYPE_CHECKING

from outcomegate.analyzer.gate.report import Report
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.app.backends.operations import Operation
from outcomegate.core.config.analysis import AnalysisPolicy

if TYPE_CHECKING:
    from outcomegate.app.runtime.workspace import Workspace


def _build_gate_report(workspace: Workspace, policy: AnalysisPolicy, selection: Selection) -> Report:
    from outcomegate.analyzer.gate.build import build_report  # A remote command does not load DuckDB.

    with workspace.analyzer.open_session(policy) as session:
        return build_report(session, selection)


GATE = Operation("gate", Selection, Report, _build_gate_report)
