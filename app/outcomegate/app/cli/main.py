"""Entry point of the `outcomegate` command, and the list of its subcommands.

A command imports pydantic, Arrow, DuckDB and httpx inside its function, so that `--help` loads none of them.
"""

import atexit
import gc
import os
import sys
import traceback
from collections.abc import Callable
from typing import Annotated, Any

from typer import Exit, Option, Typer

from outcomegate.app.cli.commands.backup import back_up_store
from outcomegate.app.cli.commands.calibrate import calibrate_judge
from outcomegate.app.cli.commands.demo import run_demo
from outcomegate.app.cli.commands.doctor import list_problems
from outcomegate.app.cli.commands.effects import (
    dismiss_unmatched_evidence,
    list_effects,
    list_unmatched_evidence,
    resolve_effect_manually,
)
from outcomegate.app.cli.commands.evidence import add_evidence
from outcomegate.app.cli.commands.explain import explain_trial
from outcomegate.app.cli.commands.export import export_store
from outcomegate.app.cli.commands.gate import run_gate
from outcomegate.app.cli.commands.import_files import import_files
from outcomegate.app.cli.commands.init import write_starter_policy
from outcomegate.app.cli.commands.remove import delete_trials, prune_trials
from outcomegate.app.cli.commands.run import TrailingCommandParser, run_cases
from outcomegate.app.cli.commands.serve import start_server
from outcomegate.app.cli.commands.sql import run_query
from outcomegate.app.cli.commands.verify import run_verification
from outcomegate.app.cli.output import ERROR_EXIT_CODE, print_status
from outcomegate.core.errors import UserError

_GC_THRESHOLD = 50_000


def build_cli() -> Typer:
    """Return the application with all its commands, in the order that `--help` lists them."""
    cli = Typer(
        help="Cost per verified outcome, unknown tool effects and a release gate for AI agents.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        callback=_declare_global_options,
    )
    _add_command(cli, "demo", run_demo)
    _add_command(cli, "serve", start_server)
    _add_command(cli, "init", write_starter_policy)
    _add_command(cli, "verify", run_verification)
    _add_command(cli, "gate", run_gate)
    _add_command(cli, "explain", explain_trial)
    _add_command(cli, "doctor", list_problems)
    _add_command(cli, "sql", run_query)
    _add_command(cli, "run", run_cases, cls=TrailingCommandParser)
    _add_command(cli, "calibrate", calibrate_judge)
    _add_command(cli, "import", import_files)
    _add_command(cli, "export", export_store)
    _add_command(cli, "backup", back_up_store)
    _add_command(cli, "prune", prune_trials)
    _add_command(cli, "delete", delete_trials)

    effects = Typer(callback=list_effects, invoke_without_command=True)
    _add_command(effects, "resolve", resolve_effect_manually)
    _add_command(effects, "unmatched", list_unmatched_evidence)
    _add_command(effects, "dismiss", dismiss_unmatched_evidence)
    cli.add_typer(effects, name="effects")

    evidence = Typer(help="Record the results of external verifiers.", no_args_is_help=True)
    _add_command(evidence, "add", add_evidence)
    cli.add_typer(evidence, name="evidence")
    return cli


def main() -> None:
    """Run the command in `sys.argv`, and exit. Every error exits with 2, because 1 means that the gate failed."""
    # Imports allocate many long-lived objects. Collecting less often, and not at exit, shortens every command.
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        build_cli()()
    except BrokenPipeError:  # Without the redirect, flushing standard output at exit raises again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except UserError as error:
        print_status(f"error: {error}")
    except OSError as error:
        print_status(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
    except Exception:
        traceback.print_exc()
    sys.exit(ERROR_EXIT_CODE)


def _add_command(group: Typer, name: str, function: Callable[..., None], **settings: Any) -> None:
    """Register `function` as `name`. Its docstring is the help text, whose first line the command list shows whole."""
    group.command(name, short_help=(function.__doc__ or "").partition("\n")[0], **settings)(function)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"outcomegate {version('outcomegate')}")
        raise Exit


def _declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass
