"""The `verify` command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from outcomegate.app.cli.options import ConfigOption, DbOption, UrlOption
from outcomegate.app.cli.output import print_status, write_output
from outcomegate.app.cli.signals import install_stop_handler
from outcomegate.core.errors import UserError
from outcomegate.core.formatting import escape_control_characters, pluralize

if TYPE_CHECKING:
    from outcomegate.app.backends.connect import Target
    from outcomegate.app.verification.runner import Tally

_STATUSES = ("verified", "failed", "unavailable")
_MAX_REPORTED_REASONS = 3


def run_verification(
    recheck: Annotated[
        bool, Option("--recheck", help="Also check the trials and effects that already have a verdict.")
    ] = False,
    verifier_names: Annotated[
        list[str] | None, Option("--verifier", metavar="NAME", help="Run only this verifier. May be repeated.")
    ] = None,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Run the policy's verifiers and store their evidence.

    Checks the trials and effects that have no verdict, and those that failed in the last hour. Exits with 0 even if
    checks fail; `gate` evaluates the results. The verifiers of a remote server's policy run on that server.
    """
    from outcomegate.app.backends.connect import Target

    target = Target(db, config, url)
    verify = _verify_on_server if target.verifies_on_server else _verify_locally
    verify(target, verifier_names or [], recheck)


def _verify_on_server(target: Target, verifier_names: list[str], recheck: bool) -> None:
    from outcomegate.app.backends.connect import open_backend
    from outcomegate.app.verification.operations import VERIFY, VerifyRequest

    with open_backend(target) as backend:
        result = backend.run_operation(VERIFY, VerifyRequest(verifier_names=verifier_names, recheck=recheck))
    _print_summaries(result.summaries)


def _verify_locally(target: Target, verifier_names: list[str], recheck: bool) -> None:
    from outcomegate.app.backends.connect import open_backend
    from outcomegate.app.verification.runner import run_verifiers

    verifiers = {verifier.name: verifier for verifier in target.policy.verifiers}
    if unknown_name := next((name for name in verifier_names if name not in verifiers), None):
        raise UserError(f"the policy has no verifier {unknown_name!r}; it has {', '.join(verifiers) or 'none'}")
    if not target.policy_file:
        raise UserError("there is no policy to read verifiers from: pass --config, or run `outcomegate init`")
    if not verifiers:
        print_status(f"Nothing was verified: {target.policy_file} has no [[verifiers]].")
        return
    selected_verifiers = [verifiers[name] for name in dict.fromkeys(verifier_names or verifiers)]
    policy = target.policy.model_copy(update={"verifiers": selected_verifiers})

    with open_backend(target) as backend, _show_progress_bars() as update_progress:
        stop_event = install_stop_handler()
        summaries = run_verifiers(backend, policy, recheck=recheck, stop_event=stop_event, on_progress=update_progress)
    _print_summaries(summaries)
    if probe_names := [verifier.name for verifier in selected_verifiers if verifier.kind == "progress"]:
        print_status(f"Progress probes run only in `outcomegate serve`: {', '.join(probe_names)}.")
    if stop_event.is_set():
        raise UserError("interrupted; the results so far are stored, and the next run checks the remainder")


def _print_summaries(summaries: list[Tally]) -> None:
    from outcomegate.core.text_tables import format_table

    rows = [[summary.verifier, *(f"{summary.counts[status]:,}" for status in _STATUSES)] for summary in summaries]
    write_output(format_table(["verifier", *_STATUSES], rows) + "\n")
    for summary in summaries:
        for warning in _format_warnings(summary):
            print_status(escape_control_characters(f"{summary.verifier}: {warning}"))


def _format_warnings(summary: Tally) -> Iterator[str]:
    for reason, count in summary.reasons.most_common(_MAX_REPORTED_REASONS):
        yield f"{count:,} unavailable: {reason}"
    if summary.inventory_failure:
        yield f"its inventory could not be read: {summary.inventory_failure}"
    if summary.untraced:
        yield f"{pluralize(summary.untraced, 'effect')} in no trace; see: outcomegate effects unmatched"


@contextmanager
def _show_progress_bars() -> Iterator[Callable[[Tally], None]]:
    """Yield a callback that updates one progress bar per verifier. The bars are displayed only on a terminal."""
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import MofNCompleteColumn, Progress, TaskID

    console, task_ids = Console(stderr=True), dict[str, TaskID]()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:

        def update_progress(summary: Tally) -> None:
            if summary.verifier not in task_ids:
                task_ids[summary.verifier] = progress.add_task(escape(summary.verifier))
            progress.update(task_ids[summary.verifier], total=summary.total, completed=summary.counts.total())

        yield update_progress
