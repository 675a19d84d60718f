"""The locks and counters that the verifier passes on one store share."""

import threading
from collections import Counter
from collections.abc import Iterable


class VerifierState:
    """Per-verifier locks and metrics. A `Workspace` owns one, and any thread may use it."""

    def __init__(self) -> None:
        self.last_pass_times: dict[str, float] = {}
        """The Unix time at which each verifier last completed a pass, by verifier name."""
        self._check_counts: Counter[tuple[str, str]] = Counter()
        self._pass_locks: dict[str, threading.Lock] = {}
        self._lock = threading.Lock()

    def get_pass_lock(self, verifier_name: str) -> threading.Lock:
        """Return the lock that serializes the passes of `verifier_name`, so that no pending check runs twice."""
        with self._lock:
            return self._pass_locks.setdefault(verifier_name, threading.Lock())

    def count_checks(self, verifier_name: str, statuses: Iterable[str]) -> None:
        """Increment the count of `verifier_name` for each of `statuses`."""
        with self._lock:
            self._check_counts.update((verifier_name, status) for status in statuses)

    def get_check_counts(self) -> Counter[tuple[str, str]]:
        """Return the number of check results, stored or not, by (verifier name, status)."""
        with self._lock:
            return self._check_counts.copy()
