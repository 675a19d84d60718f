"""Refreshes the cache and the store file's views while ingest is idle, so that queries find them current."""

import asyncio
import logging
import shutil
import time

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.collector.pipeline.ingest import Ingest

_POLL_SECONDS = 0.1
_MIN_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 1, 5
_INTERVAL_FACTOR = 3
"""The interval after a refresh as a multiple of its duration, so that ingest gets priority."""
_IDLE_TIMEOUT_SECONDS = 1
_EMPTY_QUEUE_TIMEOUT_SECONDS = 60
_RETRY_SECONDS = 60
_MIN_FREE_DISK_BYTES = 2**30

type _StoreVersion = tuple[int, int]
"""The store's `last_seq` and `deletion_count`."""

_log = logging.getLogger(__name__)


async def refresh_cache_when_idle(context: ServerContext) -> None:
    """Refresh the cache after each change to the store, until cancelled."""
    refreshed_version = None
    while True:
        await _wait_until_idle(context.workspace.ingest)
        start_time, previous_version = time.monotonic(), refreshed_version
        try:
            refreshed_version = await asyncio.to_thread(_refresh_cache, context, refreshed_version)
        except Exception as error:
            _log.error("could not update the cache: %s", error)
            await asyncio.sleep(_RETRY_SECONDS)
        if refreshed_version != previous_version or context.workspace.analyzer.is_disk_full:
            interval = _INTERVAL_FACTOR * (time.monotonic() - start_time)
            await asyncio.sleep(min(max(_MIN_INTERVAL_SECONDS, interval), _MAX_INTERVAL_SECONDS))


async def _wait_until_idle(ingest: Ingest) -> None:
    """Wait until the queue is empty and no item was ingested for one poll interval.

    After _IDLE_TIMEOUT_SECONDS an empty queue suffices. After _EMPTY_QUEUE_TIMEOUT_SECONDS, return regardless.
    """
    start_time = time.monotonic()
    while (elapsed_seconds := time.monotonic() - start_time) < _EMPTY_QUEUE_TIMEOUT_SECONDS:
        item_count = ingest.item_counts.total()
        await asyncio.sleep(_POLL_SECONDS)
        is_idle = ingest.item_counts.total() == item_count
        if not ingest.queued_bytes and (is_idle or elapsed_seconds >= _IDLE_TIMEOUT_SECONDS):
            return


def _refresh_cache(context: ServerContext, refreshed_version: _StoreVersion | None) -> _StoreVersion:
    workspace, store = context.workspace, context.workspace.store
    if workspace.analyzer.is_disk_full and shutil.disk_usage(store.path).free > _MIN_FREE_DISK_BYTES:
        with workspace.maintenance_lock, store.lock_exclusive():
            store.reopen()
    if (version := (store.last_seq, store.deletion_count)) != refreshed_version:
        workspace.publish_views(context.policy.to_analysis_policy())
    return version
