"""Ray as the scheduler. It assigns tasks, moves and spills their results, and recomputes those of a lost worker."""

import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from outcomegate.app.distributed.plan import Reference, Scheduler
from outcomegate.core.errors import UserError

_RETRIES = 5


class _RayScheduler:
    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._task = ray.remote(max_retries=_RETRIES, scheduling_strategy="SPREAD")(_call_function)

    def submit(self, result_count: int, function: Callable[..., Any], *arguments: Any) -> list[Reference]:
        references = self._task.options(num_returns=result_count, name=function.__name__).remote(function, *arguments)
        return [references] if result_count == 1 else list(references)

    def get(self, reference: Reference) -> Any:
        try:
            return self._ray.get(reference)
        except self._ray.exceptions.RayError as error:
            cause: BaseException = error
            while isinstance(cause, self._ray.exceptions.RayTaskError):
                cause = cause.cause
            raise UserError(f"on the Ray cluster: {cause}") from None


def _call_function(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)


@contextmanager
def open_ray_scheduler(print_status: Callable[[str], None]) -> Iterator[Scheduler]:
    """Yield the cluster at RAY_ADDRESS, else one on this machine's loopback that lasts as long as the block."""
    if not find_spec("ray"):
        raise UserError("--engine ray needs Ray: install Outcomegate with its extra `ray`")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    address = os.environ.get("RAY_ADDRESS") or "local"
    if address == "local":
        print_status("RAY_ADDRESS names no cluster: starting one on this machine.")
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # On any system, this keeps Ray to loopback.
    import ray

    # Ray prints its messages to standard output, which is for the report.
    with redirect_stdout(sys.stderr):
        try:
            _check_connection(address)
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, include_dashboard=False)
        except (OSError, RuntimeError, ValueError) as error:
            raise UserError(f"cannot use the Ray cluster at {address}: {error}") from None
        try:
            yield _RayScheduler(ray)
        finally:
            ray.shutdown()


def _check_connection(address: str) -> None:
    """Ray itself waits for many minutes at an address where nothing listens, or where its dashboard does."""
    if address in ("local", "auto"):
        return
    head = urlsplit(address if "://" in address else f"//{address}")
    if head.scheme not in ("", "ray") or not head.port:
        raise ValueError("RAY_ADDRESS must be the head's HOST:PORT, as `ray start --address` takes it, or auto")
    socket.create_connection((head.hostname, head.port), timeout=10).close()
