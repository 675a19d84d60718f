"""The operation of the `explain` command."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from outcomegate.analyzer.queries.explanation import Explanation
from outcomegate.app.backends.operations import Operation
from outcomegate.core.config.analysis import AnalysisPolicy

if TYPE_CHECKING:
    from outcomegate.app.runtime.workspace import Workspace


class ExplainRequest(BaseModel):
    """The request of EXPLAIN. `name` identifies the trial."""

    name: str


def _explain_trial(workspace: Workspace, policy: AnalysisPolicy, request: ExplainRequest) -> Explanation:
    from outcomegate.analyzer.queries.explain import explain_trial  # A remote command does not load DuckDB.

    with workspace.analyzer.open_session(policy) as session:
        return explain_trial(session, request.name)


EXPLAIN = Operation("explain", ExplainRequest, Explanation, _explain_trial)
