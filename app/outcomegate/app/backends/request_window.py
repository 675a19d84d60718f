"""Submits export requests concurrently, so that they share commits, with a limit on the bytes in flight."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future

_MAX_IN_FLIGHT_BYTES = 16 * 2**20


def submit_requests[Signal](
    submit: Callable[[Signal, bytes], Future[int]], requests: Iterable[tuple[Signal, bytes]]
) -> int:
    """Pass each of `requests` to `submit`, and return the sum of the rejected item counts in its futures."""
    in_flight: deque[tuple[Future[int], int]] = deque()
    rejected_count = in_flight_bytes = 0
    for signal, payload in requests:
        in_flight.append((submit(signal, payload), len(payload)))
        in_flight_bytes += len(payload)
        while in_flight_bytes > _MAX_IN_FLIGHT_BYTES:
            future, payload_bytes = in_flight.popleft()
            rejected_count += future.result()
            in_flight_bytes -= payload_bytes
    return rejected_count + sum(future.result() for future, _ in in_flight)
