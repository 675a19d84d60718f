"""The operation that runs the server's verifiers in its process, for a remote command without a local policy."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from outcomegate.app.backends.operations import Operation
from outcomegate.app.backends.operations.server_policy import require_valid_policy
from outcomegate.app.verification.runner import Tally, run_verifiers
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.errors import BusyError, UserError

if TYPE_CHECKING:
    from outcomegate.app.runtime.workspace import Workspace


class VerifyRequest(BaseModel):
    """The options of `run_verifiers` that a client can set."""

    verifier_names: list[str] = []
    """An empty list selects all verifiers."""
    recheck: bool = False
    trial_prefix: str | None = None


class VerifyResult(BaseModel):
    """The summary of each selected verifier."""

    summaries: list[Tally]


def _run_server_verifiers(workspace: Workspace, analysis: AnalysisPolicy, request: VerifyRequest) -> VerifyResult:
    from outcomegate.app.backends.local import LocalBackend  # Loads DuckDB, which a remote command does not use.

    require_valid_policy(workspace)
    verifiers_by_name = {verifier.name: verifier for verifier in workspace.policy.verifiers}
    if unknown_names := set(request.verifier_names) - verifiers_by_name.keys():
        valid_names = ", ".join(verifiers_by_name) or "none"
        raise UserError(f"the server's policy has no verifier {min(unknown_names)!r}; it has {valid_names}")
    selected = [verifiers_by_name[name] for name in dict.fromkeys(request.verifier_names or verifiers_by_name)]
    summaries = run_verifiers(
        LocalBackend(workspace, analysis),
        workspace.policy.model_copy(update={"verifiers": selected}),
        state=workspace.verifier_state,
        recheck=request.recheck,
        trial_prefix=request.trial_prefix,
        stop_event=workspace.stop_event,
    )
    if workspace.stop_event.is_set():
        raise BusyError("the server is stopping; the verdicts of the completed checks are stored")
    return VerifyResult(summaries=summaries)


VERIFY = Operation("verify", VerifyRequest, VerifyResult, _run_server_verifiers, writes=True, scope="evidence")
