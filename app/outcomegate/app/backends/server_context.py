"""The state that the components of a running server share."""

from dataclasses import dataclass

from outcomegate.app.backends.local import LocalBackend
from outcomegate.app.runtime.access import AccessControl
from outcomegate.app.runtime.policy_reload import PolicyReloader
from outcomegate.app.runtime.server_info import ServerInfo
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.config.loading import Policy


@dataclass(frozen=True)
class ServerContext:
    """The open store, access control, endpoints and policy reloader of a running server."""

    workspace: Workspace
    access: AccessControl
    server_info: ServerInfo
    reloader: PolicyReloader

    @property
    def policy(self) -> Policy:
        """The server's current policy. A request handler calls `reloader.refresh_policy` first."""
        return self.workspace.policy

    @property
    def backend(self) -> LocalBackend:
        """A backend with the server's current policy. Its calls block. Do not close it: that would close the store."""
        return LocalBackend(self.workspace, self.policy.to_analysis_policy())
