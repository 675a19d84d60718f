"""The operation that returns a server's policy to a command that has no policy file."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from outcomegate.app.backends.operations import Operation
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.errors import UserError
from outcomegate.core.locations import S3_PREFIX

if TYPE_CHECKING:
    from outcomegate.app.runtime.workspace import Workspace


class PolicyRequest(BaseModel):
    """The empty request of GET_POLICY."""


class SharedPolicy(BaseModel):
    """The result of GET_POLICY. `settings` has the policy file's structure, without secrets or local paths."""

    file: str | None
    settings: dict[str, Any]
    verifier_names: list[str]


def require_valid_policy(workspace: Workspace) -> None:
    """Raise UserError if the policy file of `workspace` failed to reload."""
    if error := workspace.policy.source.error:
        raise UserError(f"the server's policy file is invalid: {error}")


def _get_policy(workspace: Workspace, _: AnalysisPolicy, __: PolicyRequest) -> SharedPolicy:
    require_valid_policy(workspace)
    policy = workspace.policy
    settings = policy.to_analysis_policy().model_dump(mode="json", exclude_unset=True)
    settings |= {"retention": policy.retention.model_dump(mode="json", exclude_unset=True)}
    if policy.export and policy.export.to.startswith(S3_PREFIX):
        settings["export"] = {"to": policy.export.to}
    verifier_names = [verifier.name for verifier in policy.verifiers]
    return SharedPolicy(file=policy.source.file, settings=settings, verifier_names=verifier_names)


GET_POLICY = Operation("get_policy", PolicyRequest, SharedPolicy, _get_policy)
