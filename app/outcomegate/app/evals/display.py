"""Prints a run's status and progress to standard error."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from outcomegate.app.evals.journal import Trial
from outcomegate.core.formatting import escape_control_characters


def print_status(message: str) -> None:
    """Print `message` to standard error, with control characters escaped."""
    print(escape_control_characters(message), file=sys.stderr, flush=True)


@contextmanager
def show_progress(total_count: int, completed_count: int) -> Iterator[Callable[[Trial], None]]:
    """Yield a function that prints one line for a finished trial. A terminal also gets a progress bar."""
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty()) as progress:
        bar_id = progress.add_task("Trials", total=total_count, completed=completed_count)

        def print_trial(trial: Trial) -> None:
            progress.advance(bar_id)
            issues = [f"{name} {grade.status}" for name, grade in trial.grades.items() if grade.status != "verified"]
            summary = "; ".join([trial.reason.partition("\n")[0], *issues])
            elapsed_seconds = (trial.end_ns - trial.start_ns) / 1e9
            counter = f"[{progress.tasks[0].completed}/{total_count}]"
            print_status(f"{counter} {trial.task_id} #{trial.repeat} ({elapsed_seconds:.1f} s): {summary}")

        yield print_trial
