"""The `prune` and `delete` commands."""

from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

from typer import Option

from outcomegate.app.cli.options import ConfigOption, DbOption, UrlOption
from outcomegate.app.cli.output import print_status
from outcomegate.core.errors import UserError
from outcomegate.core.formatting import pluralize
from outcomegate.core.time import parse_retention_period, parse_time

if TYPE_CHECKING:
    from outcomegate.app.backends.connect import Target
    from outcomegate.app.retention.operations import DeletionResult

DryRunOption = Annotated[bool, Option("--dry-run", help="Report what would be removed, without removing it.")]


def prune_trials(
    older_than: Annotated[
        str | None,
        Option(
            metavar="AGE",
            help="Remove trials that ended before this: a duration such as 30d or 12w, or an ISO 8601 date or time."
            " Default: retention.keep in the policy.",
        ),
    ] = None,
    dry_run: DryRunOption = False,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Remove old trials and reclaim their disk space.

    A trial is removed whole, with its traces and evidence. If an export is configured, trials with rows that have not
    been exported are retained.
    """
    from outcomegate.app.backends.connect import Target, open_backend
    from outcomegate.app.retention.operations import PRUNE, PruneRequest

    target, now = Target(db, config, url), datetime.now(UTC)
    policy = target.policy
    retention_period = policy.retention.keep
    default_cutoff = now - retention_period if retention_period else None
    cutoff = parse_time(older_than, now, parse_retention_period) or default_cutoff
    if cutoff is None:
        raise UserError("the policy has no retention.keep: pass --older-than, such as --older-than 30d")
    export_destination = policy.resolve_export_destination(policy.base_directory)
    request = PruneRequest(cutoff=cutoff, export_destination=export_destination, dry_run=dry_run)
    with open_backend(target) as backend:
        result = backend.run_operation(PRUNE, request)
    _finish_deletion(result, target, dry_run)
    if result.unexported_trials:
        print_status(f"Retained until exported: {pluralize(result.unexported_trials, 'older trial')}.")


def delete_trials(
    trial: Annotated[
        str | None, Option(metavar="ID", help="The trial id, or the id of one of the trial's traces.")
    ] = None,
    conversation: Annotated[str | None, Option(metavar="ID", help="The id of a conversation or session.")] = None,
    dry_run: DryRunOption = False,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Permanently delete one trial or conversation.

    Pass either --trial or --conversation. Its evidence is deleted too. Existing exports and backups still contain it.
    """
    from outcomegate.app.backends.connect import Target, open_backend
    from outcomegate.app.retention.operations import DELETE, DeleteRequest

    identifier = trial or conversation
    if not identifier or (trial and conversation):
        raise UserError("pass either --trial or --conversation")
    target = Target(db, config, url)
    request = DeleteRequest(scope="trial" if trial else "conversation", identifier=identifier, dry_run=dry_run)
    with open_backend(target) as backend:
        result = backend.run_operation(DELETE, request)
    _finish_deletion(result, target, dry_run)


def _finish_deletion(result: DeletionResult, target: Target, dry_run: bool) -> None:
    """Print `result`, and remove the trial directories that the store's process could not access."""
    verb = "Would remove" if dry_run else "Removed"
    print_status(f"{verb} {result.format_counts()}.")
    if not dry_run:
        print_status(f"Store size: {result.bytes_after / 1e6:,.1f} MB (was {result.bytes_before / 1e6:,.1f} MB).")
    local_count = 0
    if result.recorded_directories:
        from outcomegate.app.evals.trial_files import remove_trial_files

        store_path = None if target.server_url else target.store_path
        for trial_id, directory in result.recorded_directories.items():
            local_count += remove_trial_files(directory, trial_id, store_path, dry_run=dry_run)
    # In a dry run, both processes may have counted the same directories.
    directory_count = max(local_count, result.trial_directories) if dry_run else local_count + result.trial_directories
    if directory_count:
        print_status(f"{verb} the files of {pluralize(directory_count, 'evaluation trial')}.")
