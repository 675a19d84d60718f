"""The interface that the client of each verifier type implements."""

from dataclasses import dataclass
from datetime import datetime
from hashlib import sha256
from typing import Protocol

from outcomegate.app.verification.clients.binding import BoundValues


@dataclass(frozen=True)
class Observation:
    """The raw result of one query to a target system."""

    match_count: int | None
    """The number of matching records, or None if the result is unavailable."""
    detail: str
    state_hash: str = ""
    """A hash of the observed value, which a progress probe compares with the previous one."""
    retry_time: datetime | None = None
    """The deadline of the response's `Retry-After` header."""


class TargetClient(Protocol):
    """The client of one verifier type, listed in `VERIFIER_TYPES`.

    Its constructor takes the verifier's settings, the base directory of relative paths and a `SecretMasker`.
    """

    def fetch_observation(self, values: BoundValues) -> Observation:
        """Return the result of one check with `values`. Must be thread-safe. Any exception gives `unavailable`."""

    def close(self) -> None:
        """Release the client's connections and processes."""


def hash_state(value: object) -> str:
    """Return the `Observation.state_hash` of `value`."""
    return sha256(repr(value).encode()).hexdigest()
