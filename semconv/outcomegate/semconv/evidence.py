"""The schema of an evidence record: one observation by one verifier."""

from datetime import datetime
from typing import Literal, TypedDict

Kind = Literal["outcome", "effect", "quality", "progress", "cost", "dismissal"]
Completion = Literal["declared", "waiting", "abandoned"]

STATUSES: dict[str, tuple[str, ...]] = {
    "outcome": ("verified", "failed", "unavailable"),
    "effect": ("verified", "failed", "unavailable", "denied"),
    "progress": ("advanced", "stalled", "waiting", "stale"),
}

STATUS_ALIASES = {
    **dict.fromkeys(("pass", "passed", "true", "1", "1.0"), "verified"),
    **dict.fromkeys(("fail", "false", "0", "0.0"), "failed"),
    **dict.fromkeys(("unknown", ""), "unavailable"),
}


class Evidence(TypedDict, total=False):
    """An evidence record. Which fields are required depends on `kind`."""

    kind: Kind
    trial_id: str | None
    trace_id: str | None
    span_id: str | None
    tool_call_id: str | None
    idempotency_key: str | None
    status: str | None
    score: float | None
    window: str | None
    amount_usd: float | None
    item: str | None
    count: int | None
    verifier: str | None
    verifier_version: str | None
    observed_at: datetime | str | None
    detail: str | None
    variant: str | None
    task_id: str | None
    completion: Completion | None


FIELDS = tuple(Evidence.__annotations__)
