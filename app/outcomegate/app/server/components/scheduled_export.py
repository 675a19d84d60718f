"""Runs the policy's `[export]` on its schedule, and once more at shutdown."""

import logging
from collections.abc import Iterator

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.exports.write import write_export
from outcomegate.app.runtime.background_tasks import run_in_thread
from outcomegate.app.scheduling.recurring_jobs import RecurringJob, ScheduledRun
from outcomegate.collector.parquet.location import Location
from outcomegate.collector.parquet.watermarks import block_retention_until_exported
from outcomegate.core.errors import BusyError, UserError

_log = logging.getLogger(__name__)


def build_banner_lines(context: ServerContext) -> Iterator[str]:
    """Yield the banner line with the export's destination and schedule, if the policy has an export."""
    if context.policy.export:
        yield f"Exporting to {context.policy.export.to} on the schedule {context.policy.export.cron}"


async def run_export_schedule(context: ServerContext) -> None:
    """Export new rows at each scheduled time, until cancelled."""
    policy = context.policy
    export, destination = policy.export, policy.resolve_export_destination(policy.base_directory)
    await run_in_thread(_block_retention, context, destination)
    if not export or not destination:
        return

    def export_new_rows(_: ScheduledRun | None = None) -> None:
        write_export(context.backend, Location(destination))

    try:
        await RecurringJob(context.workspace.store, "export", export, export_new_rows).run()
    finally:
        try:
            if context.workspace.stop_event.is_set():  # A reload must not export to the previous destination.
                await run_in_thread(export_new_rows)
        except UserError as error:
            _log.error("the export at shutdown failed; its rows will be exported after the next start: %s", error)


def _block_retention(context: ServerContext, destination: str | None) -> None:
    try:
        with context.workspace.store.open_transaction() as connection:
            block_retention_until_exported(connection, destination)
    except BusyError as error:  # On a full disk, exports must still be scheduled.
        _log.error("could not record the export destination in the store: %s", error)
