"""Selects the backend and the policy of a command: a running server if there is one, else the store file."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from outcomegate.app.backends import Backend
from outcomegate.app.runtime.policy_source import DEFAULT_POLICY_FILE, find_policy_file, load_policy
from outcomegate.app.runtime.server_info import ServerInfo, find_server
from outcomegate.core.config.analysis import PolicySource
from outcomegate.core.config.loading import Policy
from outcomegate.core.errors import BusyError, UserError

# The backends are imported on use: the local one loads DuckDB, and the remote one loads httpx.
if TYPE_CHECKING:
    from outcomegate.app.backends.operations.server_policy import SharedPolicy
    from outcomegate.app.backends.remote import RemoteBackend

DEFAULT_STORE = Path("outcomegate.duckdb")
LOCK_TIMEOUT_SECONDS = 30


class _StoreUnavailableError(BusyError):
    """The store cannot be opened yet. Unlike an unreachable server, this is retried."""


@dataclass(frozen=True)
class Target:
    """The store and policy options of a command. An option that is None defaults to its environment variable.

    Policy precedence: `config`, ./outcomegate.toml, the server's policy, outcomegate.toml in the store's directory.
    """

    db: Path | None = None
    config: Path | None = None
    url: str | None = None
    token: str | None = None

    @property
    def store_path(self) -> Path:
        """The absolute path of `db`, OUTCOMEGATE_DB or the default store."""
        return Path(self.db or os.environ.get("OUTCOMEGATE_DB") or DEFAULT_STORE).resolve()

    @property
    def server_url(self) -> str | None:
        """`url`, or OUTCOMEGATE_URL unless `db` is set."""
        return self.url or (None if self.db else os.environ.get("OUTCOMEGATE_URL"))

    @property
    def explicit_policy_file(self) -> Path | None:
        """The path in `config` or OUTCOMEGATE_CONFIG."""
        explicit_file = self.config or os.environ.get("OUTCOMEGATE_CONFIG")
        return Path(explicit_file) if explicit_file else None

    @property
    def policy_search_paths(self) -> list[Path]:
        """The files that apply when no server provides the policy, in order of precedence."""
        explicit_file = self.explicit_policy_file
        return [explicit_file] if explicit_file else [DEFAULT_POLICY_FILE, self.store_path.parent / DEFAULT_POLICY_FILE]

    @property
    def policy_file(self) -> Path | None:
        """The file of `policy`, if it is on this machine."""
        if self.server_policy is None:
            return self.explicit_policy_file or find_policy_file(self.policy_search_paths)
        file = self.server_policy.file
        return Path(file) if file and not self.server_url and Path(file).is_file() else None

    @cached_property
    def policy(self) -> Policy:
        """The effective policy. A remote server's policy omits its verifiers, tokens, schedules and privacy rules."""
        if self.policy_file or self.server_policy is None:
            return load_policy(self.policy_file)
        return Policy.model_validate(self.server_policy.settings).with_source(PolicySource(self.server_policy.file))

    @cached_property
    def server_policy(self) -> SharedPolicy | None:
        """The shared settings of the server's policy, or None if that policy does not apply."""
        server = None if self.server_url else find_server(self.store_path)
        if not _uses_server_policy(self, server):
            return None
        from outcomegate.app.backends.operations.server_policy import GET_POLICY, PolicyRequest

        with closing(_open_remote_backend(self, server)) as backend:
            return backend.run_operation(GET_POLICY, PolicyRequest())

    @property
    def verifies_on_server(self) -> bool:
        """Whether the policy's verifiers can run only in the server's process."""
        return bool(self.server_policy and self.server_policy.verifier_names and not self.policy_file)


@contextmanager
def open_backend(target: Target, *, create: bool = False) -> Iterator[Backend]:
    """Yield the backend for `target`, and close it on exit.

    `create` is for commands that send data: it creates a missing store, and requires a server to have the privacy
    rules of the command's policy.
    """
    with closing(_create_backend(target, create)) as backend:
        yield backend


@retry(
    retry=retry_if_exception_type(_StoreUnavailableError),
    stop=stop_after_delay(LOCK_TIMEOUT_SECONDS),
    wait=wait_fixed(0.1),
    reraise=True,
)
def _create_backend(target: Target, create: bool) -> Backend:
    """Each attempt searches for a server again, because the process that locks the store may be a starting server."""
    server = None if target.server_url else find_server(target.store_path)
    if not (target.server_url or server):
        return _open_local_backend(target, create)
    with ExitStack() as cleanup:
        backend = cleanup.enter_context(closing(_open_remote_backend(target, server)))
        if create and not _uses_server_policy(target, server):
            backend.require_privacy(target.policy)
        cleanup.pop_all()
    return backend


def _open_local_backend(target: Target, create: bool) -> Backend:
    policy = target.policy
    if not create and not target.store_path.exists():
        raise UserError(f"there is no store at {target.store_path}: start `outcomegate serve`, or import some data")
    from outcomegate.app.backends.local import LocalBackend
    from outcomegate.app.runtime.workspace import Workspace

    try:
        return LocalBackend(Workspace(target.store_path, policy), policy.to_analysis_policy())
    except BusyError as error:
        raise _StoreUnavailableError(str(error)) from None


def _uses_server_policy(target: Target, local_server: ServerInfo | None) -> bool:
    has_local_policy = target.explicit_policy_file or find_policy_file([DEFAULT_POLICY_FILE])
    return not has_local_policy and (local_server.provides_policy if local_server else bool(target.server_url))


def _open_remote_backend(target: Target, local_server: ServerInfo | None) -> RemoteBackend:
    from outcomegate.app.backends.remote import RemoteBackend

    policy = None if _uses_server_policy(target, local_server) else target.policy.to_analysis_policy()
    if local_server:
        return RemoteBackend(local_server.url, local_server.token, policy, is_local=True)
    return RemoteBackend(str(target.server_url), target.token or os.environ.get("OUTCOMEGATE_TOKEN"), policy)
