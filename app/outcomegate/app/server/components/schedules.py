"""Issues and delivers the reports of the policy's `[[schedules]]`."""

import asyncio

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.scheduling.delivery_worker import DeliveryWorker
from outcomegate.app.scheduling.issuing import ReportIssuer
from outcomegate.app.scheduling.recurring_jobs import SYSTEM_CLOCK, Clock, RecurringJob
from outcomegate.app.scheduling.webhook import resolve_credentials
from outcomegate.core.config.schedules import Schedule
from outcomegate.core.errors import UserError
from outcomegate.core.formatting import escape_control_characters


async def run_report_schedules(context: ServerContext, clock: Clock = SYSTEM_CLOCK) -> None:
    """Run the delivery worker and each schedule, with times from `clock`, until cancelled."""
    workspace, policy = context.workspace, context.policy
    if not policy.schedules:
        return
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(DeliveryWorker(workspace.store, policy, clock).run())
        for schedule in policy.schedules:
            issuer = ReportIssuer(workspace, policy.to_analysis_policy(), schedule, clock)
            tasks.create_task(RecurringJob(workspace.store, f"report {schedule.name}", schedule, issuer, clock).run())


def build_banner_lines(context: ServerContext) -> list[str]:
    """Return one banner line for each schedule, with its next run time and any error in its webhook settings."""
    return [_describe_schedule(schedule) for schedule in context.policy.schedules]


def _describe_schedule(schedule: Schedule) -> str:
    next_time = schedule.to_local_time(schedule.get_next_time(SYSTEM_CLOCK.now()))
    line = f"The report {escape_control_characters(schedule.name)} is next due at {next_time:%Y-%m-%d %H:%M:%S %Z}."
    try:
        if schedule.webhook:
            resolve_credentials(schedule)
    except UserError as error:
        return f"{line} It cannot be posted: {error}."
    return line
