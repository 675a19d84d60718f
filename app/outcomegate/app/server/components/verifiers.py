"""Runs the policy's verifiers and progress probes continuously."""

import asyncio
import threading

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.verification.worker import VerificationWorker


async def run_verifiers(context: ServerContext) -> None:
    """Run each verifier job in a thread, until cancelled."""
    if not context.policy.verifiers:
        return
    item_counts = context.workspace.ingest.item_counts
    worker = VerificationWorker(
        context.backend,
        context.policy,
        context.workspace.verifier_state,
        lambda: item_counts["traces", "stored"] + item_counts["logs", "stored"],
        threading.Event(),
    )
    threads = [threading.Thread(target=job, name="verifier") for job in worker.create_jobs()]
    for thread in threads:
        thread.start()
    try:
        await asyncio.Future()
    finally:
        worker.stop_event.set()
        for thread in threads:
            await asyncio.to_thread(thread.join)


def build_banner_lines(context: ServerContext) -> list[str]:
    """Return the banner line that lists the verifiers, if the policy has any."""
    names = ", ".join(verifier.name for verifier in context.policy.verifiers)
    return [f"Verifying continuously with: {names}."] if names else []
