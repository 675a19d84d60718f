"""The usage and cost of the judge, which are reported separately from the agent's."""

from pydantic import BaseModel


class JudgeCall(BaseModel):
    """One request to the judge, with the usage in its response. The field names are stored in run directories."""

    model: str
    at_ns: int
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    reasoning_tokens: int | None = None
    total_tokens: int | None = None
    response_model: str | None = None
    service_tier: str | None = None
    reported_usd: float | None = None


class JudgeSpend(BaseModel):
    """The totals of a run's judge calls."""

    models: list[str]
    calls: int
    unpriced_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None
    """The cost of the priced calls: a lower bound if `unpriced_calls` is not 0."""
