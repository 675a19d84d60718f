"""Removes the files that `outcomegate run` wrote for a trial: its prompt, output, diff and grader logs."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from outcomegate.app.evals.journal import RUN_FILE, TRIAL_FILE, Run, Trial
from outcomegate.app.evals.working_directory import TEMPORARY_PREFIX, remove_tree
from outcomegate.app.runtime.output_files import RUNS_SUFFIX


def build_default_directory(store: Path, trial_id: str) -> Path:
    """Return the directory of `trial_id` beside `store`, which applies if its run had no `--runs-dir`."""
    run_id, _, name = trial_id.partition(".")
    return Path(f"{store}{RUNS_SUFFIX}", run_id, name)


def remove_trial_files(directory: Path, trial_id: str, store: Path | None, *, dry_run: bool) -> bool:
    """Remove `directory` if the runner created it for `trial_id`, and return whether it did.

    `directory` may come from telemetry, so the records in it are validated first. A backup of a store references the
    original's directories, which are preserved while the original exists. With `dry_run`, nothing is removed.
    """
    records = _read_records(directory)
    if records is None:
        return False
    run, trial = records
    if not (trial.id == trial_id == f"{run.id}.{directory.name}") or _belongs_to_other_store(directory, run, store):
        return False
    if not dry_run:
        if trial.root and trial.root.name.startswith(TEMPORARY_PREFIX) and trial.stage in ("started", "ran"):
            remove_tree(trial.root)
        shutil.rmtree(directory)
        _remove_empty_run(directory.parent)
    return True


def find_unstored_trials(store: Path, cutoff: datetime) -> Iterator[str]:
    """Yield the ids of the trials that runs on `store` left unfinished before `cutoff`, in the store or not."""
    for path in Path(f"{store}{RUNS_SUFFIX}").glob(f"*/*/{TRIAL_FILE}"):
        with suppress(OSError):
            if path.stat().st_mtime < cutoff.timestamp() and (records := _read_records(path.parent)):
                run, trial = records
                if run.store == store and trial.stage != "stored" and not _is_running(path.parent.parent):
                    yield trial.id


def _read_records(directory: Path) -> tuple[Run, Trial] | None:
    try:
        run = Run.model_validate_json((directory.parent / RUN_FILE).read_bytes())
        return run, Trial.model_validate_json((directory / TRIAL_FILE).read_bytes())
    except FileNotFoundError, NotADirectoryError, ValidationError:
        return None


def _belongs_to_other_store(directory: Path, run: Run, store: Path | None) -> bool:
    runs_directory = directory.parent.parent
    if store is None or runs_directory == Path(f"{store}{RUNS_SUFFIX}"):
        return False
    # Release 0.1.0 did not record the store.
    owner = run.store if "store" in run.model_fields_set else Path(str(runs_directory).removesuffix(RUNS_SUFFIX))
    return owner is not None and owner != store and owner.is_file()


def _remove_empty_run(run_directory: Path) -> None:
    if all(path.name == RUN_FILE for path in run_directory.iterdir()) and not _is_running(run_directory):
        shutil.rmtree(run_directory)


def _is_running(run_directory: Path) -> bool:
    with (run_directory / RUN_FILE).open() as lock_file:
        try:
            fcntl.flock(lock_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
