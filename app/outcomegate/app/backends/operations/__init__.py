"""Operations that require the open store, and run in whichever process has it open: a command or a server."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pydantic import BaseModel

if TYPE_CHECKING:
    from outcomegate.app.runtime.workspace import Workspace
    from outcomegate.core.config.analysis import AnalysisPolicy
    from outcomegate.core.config.server_settings import Scope


@dataclass(frozen=True)
class Operation[Request: BaseModel, Result: BaseModel]:
    """A `handler` with the JSON models of its request and result. `server/operations.py` lists all operations."""

    name: str
    request_type: type[Request]
    result_type: type[Result]
    handler: Callable[[Workspace, AnalysisPolicy, Request], Result]
    writes: bool = False
    scope: Scope | None = None
    """Overrides the default of `required_scope`."""

    @property
    def required_scope(self) -> Scope:
        """The token scope that a remote call requires: by default `admin` if the operation writes, else `read`."""
        return self.scope or ("admin" if self.writes else "read")
