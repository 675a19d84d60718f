"""Deletes data that is older than the policy's `retention.keep`, and completes an interrupted compaction."""

import asyncio
import logging
from datetime import UTC, datetime, timedelta

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.retention.operations import PRUNE, PruneRequest
from outcomegate.app.runtime.background_tasks import run_in_thread

_INITIAL_DELAY_SECONDS = 2
_RETRY_SECONDS = 600
# Each deletion rewrites the store and rebuilds the cache, so runs are infrequent.
_RUNS_PER_PERIOD = 10
_MIN_INTERVAL = timedelta(seconds=1)
_MAX_INTERVAL = timedelta(days=1)

_log = logging.getLogger(__name__)


async def enforce_retention(context: ServerContext) -> None:
    """Prune or compact the store periodically, until cancelled."""
    retention_period = context.policy.retention.keep
    interval = retention_period / _RUNS_PER_PERIOD if retention_period else _MAX_INTERVAL
    interval = min(max(interval, _MIN_INTERVAL), _MAX_INTERVAL)
    delay_seconds: float = _INITIAL_DELAY_SECONDS
    while True:
        await asyncio.sleep(delay_seconds)
        delay_seconds = interval.total_seconds()
        try:
            await run_in_thread(_prune_or_compact, context)
        except Exception as error:
            _log.error("could not prune or compact the store: %s", error)
            delay_seconds = min(delay_seconds, _RETRY_SECONDS)


def _prune_or_compact(context: ServerContext) -> None:
    policy = context.reloader.refresh_policy()
    retention_period = policy.retention.keep
    if retention_period and not policy.source.error:  # An invalid file may specify a longer retention period.
        request = PruneRequest(
            cutoff=datetime.now(UTC) - retention_period,
            export_destination=policy.resolve_export_destination(policy.base_directory),
        )
        context.backend.run_operation(PRUNE, request)
    else:
        context.workspace.compact_store()
