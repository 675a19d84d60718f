"""Reads the usage and tool calls of trials from their telemetry, and compares usage with limits."""

import json
from collections.abc import Collection
from typing import TYPE_CHECKING

from pydantic import BaseModel

from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.app.evals.scoring.trajectory import ToolCall
from outcomegate.core.formatting import format_usd

if TYPE_CHECKING:
    from outcomegate.analyzer.cache.session import Session


class Usage(BaseModel):
    """A trial's model usage. The field names are stored in run directories.

    `tokens` and `cost_usd` are lower bounds, unless every call has token counts and a price.
    """

    tokens: int | None = None
    cost_usd: float | None = None
    llm_calls: int = 0
    unpriced_calls: int = 0
    calls_without_usage: int = 0

    @property
    def lacks_prices(self) -> bool:
        """Whether a call has token counts but no price."""
        return self.unpriced_calls > self.calls_without_usage


class TrialTelemetry(Usage):
    """A summary of the telemetry that the store has received for a trial."""

    service: str | None
    is_open: bool
    start_ns: int
    end_ns: int
    skills: list[str]
    calls: list[ToolCall]

    def to_usage(self) -> Usage:
        """Return only the fields of `Usage`."""
        return Usage.model_validate(dict(self))


class UsageLimit(BaseModel):
    """The maximum tokens and cost of a trial or a run. It is false if neither is set."""

    tokens: int | None = None
    cost_usd: float | None = None

    def __bool__(self) -> bool:
        return self.tokens is not None or self.cost_usd is not None

    def describe_violation(self, usages: Collection[Usage], *, inclusive: bool = False) -> str | None:
        """Return a message if the sum of `usages` exceeds a limit, or equals it with `inclusive`. Otherwise None."""

        def is_violated(value: float, limit: float | None) -> bool:
            return limit is not None and (value > limit or (inclusive and value == limit))

        tokens = sum(usage.tokens or 0 for usage in usages)
        cost_usd = round(sum(usage.cost_usd or 0 for usage in usages), 12)
        if is_violated(tokens, self.tokens):
            return f"used {tokens:,} tokens, with a limit of {self.tokens:,}"
        if is_violated(cost_usd, self.cost_usd):
            cost_text, limit_text = (format_usd(amount, self.cost_usd) for amount in (cost_usd, self.cost_usd))
            return f"spent {cost_text}, with a limit of {limit_text}"
        return None

    def is_enforceable(self, usage: Usage) -> bool:
        """Return whether `usage` has all the token counts and prices on which the limits depend."""
        if self and (not usage.llm_calls or usage.calls_without_usage):
            return False
        return self.cost_usd is None or not usage.unpriced_calls


def fetch_trial_telemetry(session: Session, trial_ids: list[str]) -> dict[str, TrialTelemetry]:
    """Return the telemetry by trial id, for those of `trial_ids` that have any."""
    rows = session.fetch_rows(read_sql(__package__, "trial_telemetry"), {"trial_ids": trial_ids})
    for call in (call for row in rows for call in row["calls"]):
        call["arguments"] = json.loads(call["arguments"] or "null")
    return {row["trial_id"]: TrialTelemetry.model_validate(row) for row in rows}
