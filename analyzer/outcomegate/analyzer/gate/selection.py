"""The filters that select the trials of a report."""

from typing import Any, Self

from pydantic import AwareDatetime, BaseModel, ConfigDict, model_validator

from outcomegate.core.errors import UserError
from outcomegate.core.time import to_naive_utc


class Selection(BaseModel):
    """The trials that match the filters and started in the half-open window from `since` to `until`.

    `variants` and `trial_prefix` do not exclude the trials of `baseline`.
    """

    model_config = ConfigDict(extra="forbid")

    variants: list[str] = []
    service: str | None = None
    environment: str | None = None
    trial_prefix: str | None = None
    baseline: str | None = None
    since: AwareDatetime | None = None
    until: AwareDatetime | None = None

    @model_validator(mode="after")
    def _validate_selection(self) -> Self:
        if self.since and self.until and self.since > self.until:
            raise UserError(f"since ({self.since.isoformat()}) must not be later than until ({self.until.isoformat()})")
        for name in filter(None, (*self.variants, self.service, self.environment, self.baseline)):
            if name.encode(errors="replace").decode() != name:
                raise UserError(f"{name!r} is not UTF-8")
        return self

    def build_window_condition(self, column: str) -> str:
        """Return a SQL condition that is true if the UTC timestamp `column` is in the window."""
        bounds = [
            f"{column} {operator} timestamp '{to_naive_utc(time)}'"
            for operator, time in ((">=", self.since), ("<", self.until))
            if time
        ]
        return " and ".join(bounds) or "true"

    def build_trials_query(self, source: str = "trials") -> tuple[str, dict[str, Any]]:
        """Return a query for the selected rows of `source`, which has the filters' columns, and its parameters."""
        baseline_clause = " or variant = $baseline" if self.baseline else ""
        conditions = {
            "variants": f"(list_contains($variants, variant){baseline_clause})",
            "trial_prefix": f"(starts_with(trial_id, $trial_prefix){baseline_clause})",
            "service": "service = $service",
            "environment": "environment = $environment",
        }
        parameters = {name: value for name in conditions if (value := getattr(self, name))}
        where_clause = " and ".join(
            [self.build_window_condition("start_time"), *(conditions[name] for name in parameters)]
        )
        if "$baseline" in where_clause:
            parameters["baseline"] = self.baseline
        return f"select * from {source} where {where_clause}", parameters
