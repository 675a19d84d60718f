"""The `prune` and `delete` operations, which permanently remove trials.

The handlers import Arrow and DuckDB themselves, because a command that only calls a server requires neither.
"""

import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import AwareDatetime, BaseModel, Field

from outcomegate.app.backends.operations import Operation
from outcomegate.app.evals.scoring.trial_ids import RUN_FILES_ATTRIBUTE, RUN_ID_PREFIX
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.errors import NotFoundError, UserError
from outcomegate.core.formatting import pluralize

if TYPE_CHECKING:
    import duckdb

    from outcomegate.app.retention.deletion_plan import DeletionPlan
    from outcomegate.app.runtime.workspace import Workspace

_log = logging.getLogger(__name__)


class PruneRequest(BaseModel):
    """Removes what ended before `cutoff`, except trials with rows not yet exported to `export_destination`."""

    cutoff: AwareDatetime
    export_destination: str | None = None
    dry_run: bool = False


class DeleteRequest(BaseModel):
    """Removes the trial or conversation whose id is `identifier`."""

    scope: Literal["trial", "conversation"]
    identifier: str = Field(min_length=1)
    dry_run: bool = False


class DeletionResult(BaseModel):
    """Counts of what was removed or, in a dry run, would be removed."""

    trials: int
    spans: int
    logs: int
    metric_points: int
    evidence: int
    unexported_trials: int = 0
    """Expired trials that are retained until they are exported."""
    bytes_before: int
    bytes_after: int
    trial_directories: int = 0
    """Evaluation trials whose files were removed."""
    recorded_directories: dict[str, Path] = {}
    """The directory that `run` recorded for each trial id. With `--url`, it may be on the client's machine."""

    def format_counts(self) -> str:
        """Return the trial and row counts as an English list."""
        counts = {
            "trial": self.trials,
            "span": self.spans,
            "log record": self.logs,
            "metric point": self.metric_points,
            "evidence record": self.evidence,
        }
        *phrases, last_phrase = (pluralize(count, noun) for noun, count in counts.items())
        return f"{', '.join(phrases)} and {last_phrase}"


def _prune_expired_trials(workspace: Workspace, policy: AnalysisPolicy, request: PruneRequest) -> DeletionResult:
    from outcomegate.app.evals.trial_files import find_unstored_trials
    from outcomegate.app.retention.deletion_plan import select_expired_rows
    from outcomegate.collector.parquet.watermarks import get_export_watermark

    with workspace.maintenance_lock:
        last_seq = workspace.store.last_seq  # Read first, so that the session's models include all rows up to it.
        with workspace.analyzer.open_session(policy) as session:
            watermark = get_export_watermark(session.connection, request.export_destination)
            max_deletable_seq = last_seq if watermark is None else min(last_seq, watermark)
            plan = select_expired_rows(session, request.cutoff, max_deletable_seq)
        unstored_ids = list(find_unstored_trials(workspace.store.path, request.cutoff))
        result = _execute_plan(workspace, plan, unstored_ids, dry_run=request.dry_run, redact_reports=False)
    if watermark is not None:
        result.unexported_trials = plan.blocked_trial_count
    return result


def _delete_by_id(workspace: Workspace, policy: AnalysisPolicy, request: DeleteRequest) -> DeletionResult:
    with workspace.maintenance_lock:
        plan = _build_deletion_plan(workspace, policy, request)
        unstored_ids = [request.identifier] if request.scope == "trial" else []
        result = _execute_plan(workspace, plan, unstored_ids, dry_run=request.dry_run, redact_reports=True)
    if not len(plan.seqs) and not result.trial_directories:
        raise NotFoundError(f"the store has no data for the {request.scope} {request.identifier!r}")
    return result


def _build_deletion_plan(workspace: Workspace, policy: AnalysisPolicy, request: DeleteRequest) -> DeletionPlan:
    """Return the plan for `request.identifier`, both as it was sent and as the privacy rules mask it."""
    import pyarrow as pa

    from outcomegate.app.retention.deletion_plan import DeletionPlan, select_rows_by_id

    identifiers = {request.identifier}
    if redactor := workspace.writer.redactor:
        identifiers.add(redactor.mask_text(request.identifier))
    plans = []
    for identifier in identifiers:
        with workspace.analyzer.open_session(policy) as session:
            plans.append(select_rows_by_id(session, request.scope, identifier))
    trial_ids = pa.chunked_array([plan.trial_ids.combine_chunks() for plan in plans])
    return DeletionPlan(pa.concat_tables(plan.seqs for plan in plans), trial_ids)


def _execute_plan(
    workspace: Workspace, plan: DeletionPlan, unstored_ids: list[str], *, dry_run: bool, redact_reports: bool
) -> DeletionResult:
    """Delete the rows and trial directories of `plan`, compact the store, and return the counts.

    The directories of `unstored_ids` are removed even if the store has no such trial. With `redact_reports`, the trial
    ids are also replaced in issued reports. Files are removed before rows, so an interrupted deletion can be repeated.
    """
    from outcomegate.core.storage.compaction import count_rows, delete_rows, get_disk_usage

    store = workspace.store
    bytes_before, row_counts = get_disk_usage(store), count_rows(store, plan.seqs)
    directory_count, recorded_directories = _remove_trial_directories(workspace, plan, unstored_ids, dry_run)
    if len(plan.seqs) and not dry_run:
        with store.open_transaction() as connection:
            delete_rows(store, connection, plan.seqs)
            if redact_reports:
                for trial_id in plan.trial_ids.to_pylist():
                    _redact_issued_reports(connection, trial_id)
    if not dry_run:
        try:
            workspace.compact_store()
        except UserError as error:
            raise UserError(f"the rows are deleted, but remain on disk until this is run again: {error}") from None
    return DeletionResult(
        trials=len(plan.trial_ids),
        **{table.removeprefix("raw_"): count for table, count in row_counts.items()},
        bytes_before=bytes_before,
        bytes_after=get_disk_usage(store),
        trial_directories=directory_count,
        recorded_directories=recorded_directories,
    )


def _remove_trial_directories(
    workspace: Workspace, plan: DeletionPlan, unstored_ids: Iterable[str], dry_run: bool
) -> tuple[int, dict[str, Path]]:
    """Return the number of evaluation trial directories removed, and the recorded directory of each trial."""
    all_ids = (*plan.trial_ids.to_pylist(), *unstored_ids)
    trial_ids = {trial_id for trial_id in all_ids if trial_id.startswith(RUN_ID_PREFIX)}
    if not trial_ids:
        return 0, {}
    from outcomegate.app.evals.trial_files import build_default_directory, remove_trial_files

    store_path, recorded_directories = workspace.store.path, _read_recorded_directories(workspace, plan)
    directory_count = 0
    for trial_id in trial_ids:
        directories = {build_default_directory(store_path, trial_id), recorded_directories.get(trial_id)}
        for directory in filter(None, directories):
            try:
                directory_count += remove_trial_files(directory, trial_id, store_path, dry_run=dry_run)
            except OSError as error:
                _log.warning("could not remove the files of the trial %r: %s", trial_id, error)
    return directory_count, {trial_id: path for trial_id, path in recorded_directories.items() if trial_id in trial_ids}


def _read_recorded_directories(workspace: Workspace, plan: DeletionPlan) -> dict[str, Path]:
    """Return, by trial id, the directories recorded on the runner's spans among the rows of `plan`."""
    query = """
        select attributes ->> $key from raw_spans semi join selected_seqs using (seq)
        where contains(attributes, $key)"""
    with workspace.store.connect() as connection:
        connection.register("selected_seqs", plan.seqs)
        rows = connection.execute(query, {"key": RUN_FILES_ATTRIBUTE}).fetchall()
    directories = [Path(text) for (text,) in rows if text]
    return {f"{directory.parent.name}.{directory.name}": directory for directory in directories}


def _redact_issued_reports(connection: duckdb.DuckDBPyConnection, trial_id: str) -> None:
    """Replace `trial_id` with "(deleted)" in the trial fields of every stored report."""

    def redact_value(value: object, key: str = "") -> object:
        if isinstance(value, dict):
            return {name: redact_value(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [redact_value(item, key) for item in value]
        return "(deleted)" if value == trial_id and "trial" in key else value

    query = "select report_id, report from issued_reports where contains(report, ?)"
    for report_id, report in connection.execute(query, [json.dumps(trial_id, ensure_ascii=False)]).fetchall():
        redacted_report = json.dumps(redact_value(json.loads(report)), ensure_ascii=False)
        connection.execute("update issued_reports set report = ? where report_id = ?", [redacted_report, report_id])


PRUNE = Operation("prune", PruneRequest, DeletionResult, _prune_expired_trials, writes=True)
DELETE = Operation("delete", DeleteRequest, DeletionResult, _delete_by_id, writes=True)
