"""Selects the server that receives the agent's telemetry, and starts one if the store has none."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from outcomegate.app.backends import Backend
from outcomegate.app.backends.connect import LOCK_TIMEOUT_SECONDS, Target, open_backend
from outcomegate.app.backends.remote import RemoteBackend
from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.evals.display import print_status
from outcomegate.app.runtime.server_info import ServerInfo, find_server
from outcomegate.collector.evidence.records import build_evidence_table
from outcomegate.collector.otlp.signals import TRACES
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.config.loading import Policy
from outcomegate.core.errors import AccessError, BusyError, ForbiddenError, UserError

type StartServer = Callable[[Path, Policy], AbstractContextManager[ServerContext]]
"""Starts a server on free loopback ports. It is injected because the server imports this package's operations."""

_RECEIVER_POLICY_SECTIONS = {*AnalysisPolicy.model_fields, "limits", "privacy"}


@dataclass(frozen=True)
class Receiver:
    """A server: the runner's `backend` for it, and the agent's OTLP `url` and `ingest_token`."""

    backend: Backend
    url: str
    is_local: bool
    ingest_token: str | None = field(default=None, repr=False)


@contextmanager
def open_receiver(target: Target, start_server: StartServer) -> Iterator[Receiver]:
    """Yield the server at the URL of `target`, else its store's running server, else one from `start_server`."""
    with ExitStack() as cleanup:
        if url := target.server_url:
            backend = cleanup.enter_context(open_backend(target))
            yield Receiver(backend, url.rstrip("/"), False, _validate_ingest_token(url))
            return
        # Concurrent runs on one store use the first run's server. Each takes a shared lock, so that the first can
        # wait for the others before it stops the server.
        lock_file = cleanup.enter_context(open(f"{target.store_path}.runners", "a", opener=_open_owner_only))
        fcntl.flock(lock_file, fcntl.LOCK_SH)
        server = _find_or_start_server(target, start_server, cleanup)
        if isinstance(server, ServerContext):
            cleanup.callback(_wait_for_other_runs, lock_file)
            yield Receiver(server.backend, server.server_info.url, True)
        elif server.url.startswith("https"):
            raise UserError("the store's server uses TLS: set --url to the host name in its certificate")
        else:
            yield Receiver(cleanup.enter_context(open_backend(target)), server.url, True, server.ingest_token)


@retry(
    retry=retry_if_exception_type(BusyError),
    stop=stop_after_delay(LOCK_TIMEOUT_SECONDS),
    wait=wait_fixed(0.1),
    reraise=True,
)
def _find_or_start_server(target: Target, start_server: StartServer, cleanup: ExitStack) -> ServerInfo | ServerContext:
    if server := find_server(target.store_path):
        return server
    try:
        return cleanup.enter_context(start_server(target.store_path, _build_receiver_policy(target.policy)))
    except UserError:
        if server := find_server(target.store_path):  # A concurrent run started its server first.
            return server
        raise


def _wait_for_other_runs(lock_file: IO[str]) -> None:
    try:
        fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        print_status("Waiting for another run that uses this run's receiver")
        fcntl.flock(lock_file, fcntl.LOCK_EX)


def _open_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _build_receiver_policy(policy: Policy) -> Policy:
    """Return `policy` without background work: schedules, continuous verification and retention."""
    defaults = {name: value for name, value in Policy() if name not in _RECEIVER_POLICY_SECTIONS}
    return policy.model_copy(update=defaults | {"effect_verifiers": policy.to_analysis_policy().effect_verifiers})


def _validate_ingest_token(url: str) -> str | None:
    """Return OUTCOMEGATE_INGEST_TOKEN, or None if unset, provided that it allows ingest at `url` but not evidence."""
    token = os.environ.get("OUTCOMEGATE_INGEST_TOKEN", "").strip() or None
    with closing(RemoteBackend(url, token, None)) as agent_backend:
        try:
            agent_backend.ingest_requests([(TRACES, b"")])
        except AccessError, ForbiddenError:
            raise UserError(
                'the server requires a token: set OUTCOMEGATE_INGEST_TOKEN to one with scopes = ["ingest"]'
            ) from None
        try:
            agent_backend.add_evidence(build_evidence_table([]))
        except AccessError, ForbiddenError:
            return token
    raise UserError(
        "OUTCOMEGATE_INGEST_TOKEN can write evidence, so the agent could verify itself:"
        ' use a token with scopes = ["ingest"]'
    )
