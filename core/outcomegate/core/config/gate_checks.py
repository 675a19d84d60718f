"""The types with which `Gate` declares a check.

A metric's SQL reads the model `trial_counts`, which has the columns of the `trials` view and each trial's counts.
"""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import Field

Stage = Literal["coverage", "false_success", "unknown_effects", "floors", "optimize"]
Direction = Literal["min", "max"]
Unit = Literal["count", "rate", "score", "usd", "tokens", "seconds"]
Signal = Literal["quality", "progress", "effects", "cost", "false_success", "unverified"]


class Count(NamedTuple):
    """A metric that counts. Both fields are SQL aggregates; a percentage limit applies to `sql / total_sql`."""

    sql: str
    total_sql: str


class Rate(NamedTuple):
    """A metric that divides two sums. Both fields are SQL expressions that give one trial's count."""

    numerator: str
    denominator: str


class Statistic(NamedTuple):
    """A metric given by any SQL aggregate, or by a column of `totals` in `signals.sql`. Null means unknown.

    `baseline_rate` is the rate to compare if the limit is "baseline".
    """

    sql: str
    baseline_rate: Rate | None = None


class CostPerOutcome(NamedTuple):
    """The budgeted cost, whose check is inconclusive while cost coverage is below `min_cost_coverage`.

    For an audited sample, `projected_sql` and `projected_message` replace `sql` and the check's message.
    """

    sql: str
    projected_sql: str
    projected_message: str


Metric = Count | Rate | Statistic | CostPerOutcome

VERIFIED_RATE = Rate("verified", "judged")
FALSE_SUCCESS_RATE = Rate("false_successes", "checked")
EFFECT_INTEGRITY = Rate("effects_verified", "effects_attempted")
PROGRESS_RATE = Rate("windows_advanced", "windows_active")
COST_COVERAGE = Rate("covered", "trial_count")
UNSUCCESSFUL_TRIALS = "outcome = 'failed' or (completion = 'abandoned' and outcome <> 'verified')"


@dataclass(frozen=True, kw_only=True)
class CheckDefinition:
    """All that the gate, the reports and the pages know of one check, apart from its key and limit."""

    stage: Stage
    direction: Direction
    """Whether the limit is the lowest or the highest value that passes."""
    unit: Unit
    """Determines how the value and the limit are formatted."""
    metric: Metric
    description: str
    """For the policy reference."""
    message: str
    """The start of the check's `reason`. `{value}` is "3 trials" for a `Count`, and "3 of 5 trials" for a `Rate`."""
    noun: str = "trial"
    """What a `Count`, or the denominator of a `Rate`, counts."""
    violation: str | None = None
    """A SQL condition on the `trials` view that selects the violating trials. `$limit` is the limit."""
    no_data_message: str | None = "the value is unknown"
    """The reason if the value is unknown, which is inconclusive. With None, the check is omitted instead."""
    zero_message: str | None = None
    """If set, a value of zero never passes, and this is the reason."""
    reports_shortfall: bool = False
    """Whether `limit - value` is reported as the number of further trials that the check requires."""
    signal: Signal | None = None
    """The signal that HTML reports highlight if the check does not pass."""
    command: str | None = None
    """The command that lists the violations. The default explains the first violating trial."""
    page: str | None = None
    """The path of the page that lists the violations. The default is the list of violating trials."""

    @property
    def baseline_rate(self) -> Rate | None:
        """The rate to compare with the baseline's, if the metric has one."""
        if isinstance(self.metric, Statistic):
            return self.metric.baseline_rate
        return self.metric if isinstance(self.metric, Rate) else None

    def to_field(self, default: float | None) -> Any:
        """Return the policy field of this check. With a `default` of None, the check runs only if its key is set."""
        field: Any = Field(default, description=f"{self.description} Stage: `{self.stage}`.")
        field.metadata.append(self)
        return field
