"""Starts and stops a server."""

import asyncio
import gc
import logging
import os
import socket
import threading
from collections.abc import Awaitable, Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import duckdb
import grpc
import uvloop
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.runtime.access import AccessControl, Caller
from outcomegate.app.runtime.cross_site import is_cross_site
from outcomegate.app.runtime.policy_reload import POLL_SECONDS, PolicyReloader, PolicyWatcher
from outcomegate.app.runtime.server_info import ServerInfo, find_server, publish_server_info
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.server.components import registry
from outcomegate.app.server.http_server import create_http_server
from outcomegate.app.server.tls import TlsFiles, load_tls_files
from outcomegate.collector.receivers.grpc_receiver import create_grpc_server
from outcomegate.collector.receivers.http_receiver import build_otlp_routes
from outcomegate.core.config.loading import Policy
from outcomegate.core.errors import UserError
from outcomegate.core.storage.store import StoreLockedError

SERVER_MEMORY_MIB = 800
QUERY_GRACE_SECONDS: float = 5
_DRAIN_SECONDS = 6
_LOCK_TIMEOUT_SECONDS = 15

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ListenAddress:
    """The host and ports that a server binds. For port 0, the operating system selects a free port."""

    host: str = "127.0.0.1"
    grpc_port: int = 0
    http_port: int = 0


@contextmanager
def run_server(
    store_path: Path, policy: Policy, listen_address: ListenAddress, watcher: PolicyWatcher | None = None
) -> Iterator[ServerContext]:
    """Serve `store_path` in a thread, and yield its context once both ports accept data. Drain the ports on exit.

    With a `watcher`, the server reloads `policy`, and provides it to local commands that have no policy file.
    """
    _require_no_server(store_path)
    with ExitStack() as cleanup:
        http_socket = cleanup.enter_context(_bind_socket(listen_address.host, listen_address.http_port))
        workspace = cleanup.enter_context(closing(_open_workspace(store_path, policy)))
        ready: Future[tuple[ServerContext, Callable[[], object]]] = Future()
        thread = threading.Thread(
            target=_run_event_loop, args=(workspace, watcher, listen_address, http_socket, ready), name="server"
        )
        thread.start()
        context, request_exit = ready.result()
        cleanup.callback(_stop_server, context, request_exit, thread)
        with context.reloader.poll_in_background(), publish_server_info(store_path, context.server_info):
            yield context


def serve_on_free_ports(store_path: Path, policy: Policy) -> AbstractContextManager[ServerContext]:
    """Return `run_server` on loopback, with ports that the operating system selects."""
    return run_server(store_path, policy, ListenAddress())


def _require_no_server(store_path: Path) -> None:
    if server_info := find_server(store_path):
        raise UserError(f"{store_path} is already served at {server_info.url}, by process {server_info.pid}")


@retry(
    retry=retry_if_exception_type(StoreLockedError),
    stop=stop_after_delay(_LOCK_TIMEOUT_SECONDS),
    wait=wait_fixed(0.1),
    reraise=True,
)
def _open_workspace(store_path: Path, policy: Policy) -> Workspace:
    """A command or a stopping server may lock the store briefly, so this retries unless another server starts."""
    try:
        return Workspace(store_path, policy, SERVER_MEMORY_MIB)
    except StoreLockedError:
        _require_no_server(store_path)
        raise


def _stop_server(context: ServerContext, request_exit: Callable[[], object], thread: threading.Thread) -> None:
    """Commit all accepted data. Interrupt queries after QUERY_GRACE_SECONDS, because exporters soon time out."""
    stopped_event = threading.Event()

    def interrupt_queries() -> None:
        delay_seconds = QUERY_GRACE_SECONDS
        while not stopped_event.wait(delay_seconds):
            context.workspace.store.connections.interrupt_queries()
            delay_seconds = 0.05

    threading.Thread(target=interrupt_queries, name="query interrupter", daemon=True).start()
    try:
        context.workspace.stop_event.set()
        request_exit()
        thread.join()
        context.workspace.publish_views(context.policy.to_analysis_policy())
    except (UserError, duckdb.OperationalError) as error:
        _log.warning("the views in the store file may lack the prices of new models: %s", error)
    finally:
        stopped_event.set()


def _run_event_loop(
    workspace: Workspace,
    watcher: PolicyWatcher | None,
    listen_address: ListenAddress,
    http_socket: socket.socket,
    ready: Future[Any],
) -> None:
    gc.set_threshold(700)  # Lower than a command's threshold, because garbage here may reference request bodies.
    try:
        uvloop.run(_serve_requests(workspace, watcher, listen_address, http_socket, ready))
    except BaseException as error:
        if ready.done():
            raise
        ready.set_exception(error)


async def _serve_requests(
    workspace: Workspace,
    watcher: PolicyWatcher | None,
    listen_address: ListenAddress,
    http_socket: socket.socket,
    ready: Future[Any],
) -> None:
    host, http_port = http_socket.getsockname()[:2]
    access = AccessControl(workspace.store.path, host, workspace.policy)
    tls = load_tls_files(workspace.policy)

    def authorize_ingest(headers: Mapping[str, str]) -> str | None:
        return access.authorize("ingest", headers.get("authorization"), is_cross_site=is_cross_site(headers)).service

    grpc_server = create_grpc_server(workspace.ingest, authorize_ingest)
    grpc_port = _bind_grpc_port(grpc_server, _format_authority(host, listen_address.grpc_port), tls)
    client_host = ("::1" if ":" in host else "127.0.0.1") if ip_address(host).is_unspecified else host
    urls = (f"{'https' if tls else 'http'}://{_format_authority(client_host, port)}" for port in (http_port, grpc_port))
    ingest_token = access.issue_token(Caller("agent under test", ["ingest"]))
    server_info = ServerInfo(next(urls), next(urls), access.local_token, os.getpid(), ingest_token, bool(watcher))
    context = ServerContext(workspace, access, server_info, PolicyReloader(watcher, workspace, access))

    routes = [*build_otlp_routes(workspace.ingest, authorize_ingest), *registry.build_routes(context)]
    http_server = create_http_server(routes, tls, _DRAIN_SECONDS)
    await grpc_server.start()
    background_tasks = [
        asyncio.create_task(_supervise_task(run_task, context)) for run_task in registry.BACKGROUND_TASKS
    ]
    ready.set_result((context, lambda: setattr(http_server, "should_exit", True)))
    await http_server.serve([http_socket])
    await grpc_server.stop(_DRAIN_SECONDS)
    for task in background_tasks:
        task.cancel()
    await asyncio.gather(*background_tasks, return_exceptions=True)


async def _supervise_task(run_task: Callable[[ServerContext], Awaitable[None]], context: ServerContext) -> None:
    """Run `run_task` until cancelled. When the policy changes, cancel it, wait for it to finish and restart it."""
    while True:
        policy = context.policy
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(_run_and_log_failure(run_task, context))
            while context.policy is policy:
                await asyncio.sleep(POLL_SECONDS)
            task.cancel()


async def _run_and_log_failure(run_task: Callable[[ServerContext], Awaitable[None]], context: ServerContext) -> None:
    try:
        await run_task(context)
    except Exception:
        _log.exception("a background task of the server failed; telemetry is still received")


def _bind_socket(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except OSError as error:
        raise UserError(f"cannot listen on {_format_authority(host, port)}: {error.strerror}") from None


def _bind_grpc_port(server: grpc.aio.Server, authority: str, tls: TlsFiles | None) -> int:
    try:
        if tls:
            return server.add_secure_port(authority, tls.create_grpc_credentials())
        return server.add_insecure_port(authority)
    except RuntimeError:
        raise UserError(f"cannot listen on {authority}: specify another --grpc-port") from None


def _format_authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
