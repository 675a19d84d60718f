"""A set of token rates and the ranges in which it applies."""

from dataclasses import dataclass
from datetime import date

UNBOUNDED = 2**63 - 1
SECONDS_PER_DAY = 86400


@dataclass(frozen=True)
class Rate:
    """US dollars per million tokens, within a range of dates, of times of day and of input sizes.

    The rates of one price key never overlap.
    """

    source: str
    entry: str
    input: float
    output: float
    cache_read: float
    cache_write: float
    cache_write_1h: float
    reasoning: float
    per_call: float = 0
    from_ns: int = 0
    until_ns: int = UNBOUNDED
    from_second: int = 0
    until_second: int = SECONDS_PER_DAY
    above_tokens: int = -1
    up_to_tokens: int = UNBOUNDED


def to_midnight_ns(day: date) -> int:
    """Return the start of `day` in nanoseconds since the Unix epoch, clamped to the range 0 to UNBOUNDED."""
    return min(max((day - date(1970, 1, 1)).days * SECONDS_PER_DAY * 10**9, 0), UNBOUNDED)
