"""The `serve` command."""

import logging
import signal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from outcomegate.app.cli.options import DbOption
from outcomegate.app.cli.output import print_status
from outcomegate.app.cli.signals import install_stop_handler

if TYPE_CHECKING:
    from outcomegate.app.backends.server_context import ServerContext


def start_server(
    host: Annotated[
        str, Option(help="Address to listen on. On a non-loopback address, OTLP requires a token.")
    ] = "127.0.0.1",
    grpc_port: Annotated[int, Option(min=0, max=65535, help="Port for OTLP over gRPC; 0 selects a free port.")] = 4317,
    http_port: Annotated[
        int, Option(min=0, max=65535, help="Port for OTLP over HTTP, the API and the pages; 0 selects a free port.")
    ] = 4318,
    db: DbOption = None,
    config: Annotated[
        Path | None,
        Option(
            help="Path of the policy file. Default: OUTCOMEGATE_CONFIG, else ./outcomegate.toml, else outcomegate.toml"
            " in the store's directory."
        ),
    ] = None,
) -> None:
    """Receive OTLP data, and serve the API and the pages.

    Also runs the policy's verifiers, schedules, exports and retention, until SIGINT or SIGTERM. The policy is reloaded
    when its file changes, and on SIGHUP. The admin token is read from OUTCOMEGATE_TOKEN, else generated and saved next
    to the store.
    """
    from outcomegate.app.backends.connect import Target
    from outcomegate.app.runtime.policy_reload import PolicyWatcher
    from outcomegate.app.server.serve import ListenAddress, run_server

    target = Target(db, config)
    watcher = PolicyWatcher(target.policy_search_paths, is_required=bool(target.explicit_policy_file))
    signal.signal(signal.SIGHUP, lambda *_: watcher.reload_requested.set())
    stop_event = install_stop_handler()
    listen_address = ListenAddress(host, grpc_port, http_port)
    with run_server(target.store_path, watcher.initial_policy, listen_address, watcher) as context:
        configure_logging()
        print_banner(context)
        stop_event.wait()


def configure_logging() -> None:
    """Log warnings and errors to standard error, with a timestamp."""
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")


def print_banner(context: ServerContext) -> None:
    """Print the endpoints, token location and policy file of the server in `context`."""
    from outcomegate.app.server.components.registry import build_banner_lines

    server_info, access = context.server_info, context.access
    policy_file = context.policy.source.file
    lines = [
        f"Outcomegate is ready, storing in {context.workspace.store.path}. Point an exporter at it:",
        "",
        f"  export OTEL_EXPORTER_OTLP_ENDPOINT={server_info.url}",
        "  export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf",
        *([] if access.ingest_is_open else ['  export OTEL_EXPORTER_OTLP_HEADERS="authorization=Bearer%20$TOKEN"']),
        "",
        f"For gRPC, the endpoint is {server_info.grpc_url} and the protocol is grpc.",
        f"The API's token is in {access.token_file or 'OUTCOMEGATE_TOKEN'}.",
        *([f"The policy is {policy_file}, and is reloaded when it changes."] if policy_file else []),
        *build_banner_lines(context),
    ]
    print_status("\n".join(lines))
