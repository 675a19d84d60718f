"""The `demo` command."""

import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

from typer import Option

from outcomegate.app.cli.commands.serve import configure_logging, print_banner
from outcomegate.app.cli.output import print_status, write_output
from outcomegate.app.cli.signals import install_stop_handler

_INTRODUCTION = (
    "A constructed example: two versions of a scripted refund agent, five trials each, and a budget of $0.60.\n"
)


def run_demo(
    keep_serving: Annotated[
        bool, Option("--serve", help="Keep the server running afterwards, to browse the example's pages.")
    ] = False,
) -> None:
    """Run a scripted example and print its gate report.

    Starts a server on a temporary store, runs two variants of a refund agent against it and verifies their trials. No
    API key or network access is required.
    """
    from outcomegate.analyzer.gate.selection import Selection
    from outcomegate.analyzer.reports.table import render_table
    from outcomegate.app.backends.operations.gate import GATE
    from outcomegate.app.demo.run import run_demo_server

    # One verifier is unavailable by design, so its warnings are suppressed.
    logging.getLogger("outcomegate.app.verification.worker").setLevel(logging.ERROR)
    print_status(_INTRODUCTION)
    with TemporaryDirectory(prefix="outcomegate-demo-") as directory, run_demo_server(Path(directory)) as context:
        write_output(render_table(context.backend.run_operation(GATE, Selection())))
        if keep_serving:
            stop_event = install_stop_handler()
            configure_logging()
            print_banner(context)
            stop_event.wait()
        else:
            print_status("\nThis store is now removed. To browse it, run: outcomegate demo --serve")
