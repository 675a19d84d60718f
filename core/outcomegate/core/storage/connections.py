"""A readers-writer lock over a store's connections, which must all be closed before its file is."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import duckdb

from outcomegate.core.errors import BusyError

_LOCK_TIMEOUT_SECONDS = 300
_INITIAL_WAIT_SECONDS = 1.0
_MAX_WAIT_SECONDS = 16
_POLL_SECONDS = 0.05


class ConnectionRegistry:
    """Tracks the open connections. Each counts as a shared lock."""

    def __init__(self) -> None:
        self._thread_by_connection: dict[duckdb.DuckDBPyConnection, int] = {}
        self._condition = threading.Condition()
        self._exclusive_thread: int | None = None
        self._exclusive_lock = threading.Lock()

    @property
    def is_locked_by_current_thread(self) -> bool:
        """Whether the calling thread has a connection or the exclusive lock."""
        with self._condition:
            return threading.get_ident() in (self._exclusive_thread, *self._thread_by_connection.values())

    @contextmanager
    def lock_shared(self, connect: Callable[[], duckdb.DuckDBPyConnection]) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a connection from `connect` once no other thread has the exclusive lock, and close it afterwards."""
        with self._condition:
            self._condition.wait_for(lambda: self._exclusive_thread is None or self.is_locked_by_current_thread)
            connection = connect()
            self._thread_by_connection[connection] = threading.get_ident()
        try:
            yield connection
        finally:
            with self._condition:
                del self._thread_by_connection[connection]
                connection.close()
                self._condition.notify_all()

    @contextmanager
    def lock_exclusive(self, *, interrupt: bool) -> Iterator[None]:
        """Wait until all connections are closed, and block other threads' new ones until the block ends.

        With `interrupt`, running queries are interrupted. New readers are admitted between attempts, so that one long
        query does not block them all.
        """
        with self._exclusive_lock:
            deadline, wait_seconds = time.monotonic() + _LOCK_TIMEOUT_SECONDS, _INITIAL_WAIT_SECONDS
            try:
                while not self._wait_until_idle(wait_seconds, interrupt):
                    if time.monotonic() > deadline:
                        raise BusyError(
                            f"the store is busy: a query did not end within {_LOCK_TIMEOUT_SECONDS} seconds"
                        )
                    self._admit_readers()
                    time.sleep(_POLL_SECONDS)
                    wait_seconds = min(2 * wait_seconds, _MAX_WAIT_SECONDS)
                yield
            finally:
                self._admit_readers()

    def interrupt_queries(self) -> None:
        """Interrupt the statements that are currently running."""
        with self._condition:
            for connection in self._thread_by_connection:
                with suppress(duckdb.Error):
                    connection.interrupt()

    def _wait_until_idle(self, wait_seconds: float, interrupt: bool) -> bool:
        """Block new readers, and return whether all connections closed within `wait_seconds`."""
        deadline = time.monotonic() + wait_seconds
        with self._condition:
            self._exclusive_thread = threading.get_ident()
            while self._thread_by_connection and time.monotonic() < deadline:
                if interrupt:
                    self.interrupt_queries()
                self._condition.wait(_POLL_SECONDS)
            return not self._thread_by_connection

    def _admit_readers(self) -> None:
        with self._condition:
            self._exclusive_thread = None
            self._condition.notify_all()
