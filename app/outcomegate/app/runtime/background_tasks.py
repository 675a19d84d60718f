"""Runs blocking calls so that a cancelled and restarted task cannot overlap its previous run."""

import asyncio
from collections.abc import Callable


async def run_in_thread[Result](function: Callable[..., Result], *arguments: object) -> Result:
    """Return `function(*arguments)`. Unlike `asyncio.to_thread`, cancellation waits for the thread to finish."""
    task = asyncio.create_task(asyncio.to_thread(function, *arguments))
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
