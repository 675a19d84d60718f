"""The gate report model. Every format renders it, and its JSON is the output of `gate --format json`."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from outcomegate.analyzer.gate.selection import Selection
from outcomegate.core.config.gate_checks import Stage
from outcomegate.core.formatting import format_timestamp

Verdict = Literal["pass", "inconclusive", "fail"]

_BEST_TO_WORST: tuple[Verdict, ...] = ("pass", "inconclusive", "fail")


def get_worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    """Return the worst of `verdicts`, or `inconclusive` if there are none."""
    return max(verdicts, key=_BEST_TO_WORST.index, default="inconclusive")


class Table(NamedTuple):
    """A table of unescaped text that every format can render."""

    title: str
    column_names: Sequence[str]
    rows: Sequence[Sequence[str]]


class _ReportModel(BaseModel):
    model_config = ConfigDict(defer_build=True, json_schema_serialization_defaults_required=True)


class Completions(_ReportModel):
    """Trial counts by completion. `false`, `unverified` and `checked` count declared completions."""

    declared: int
    waiting: int
    abandoned: int
    open: int
    false: int
    unverified: int
    checked: int
    overdue: int


class Outcomes(_ReportModel):
    """Trial counts by outcome. `judged` counts checked or abandoned trials: the denominator of `verified_rate`."""

    verified: int
    failed: int
    unavailable: int
    missing: int
    judged: int
    verified_rate: float | None


class Effects(_ReportModel):
    """Effect counts by status. `integrity` is the rate of verified effects among those that were attempted."""

    verified: int
    failed: int
    unknown: int
    denied: int
    duplicate: int
    integrity: float | None

    @property
    def attempted(self) -> int:
        """The number of effects that were not denied."""
        return self.verified + self.failed + self.unknown


class Progress(_ReportModel):
    """Progress window counts by status. `rate` is `advanced / active`."""

    advanced: int
    active: int
    waiting: int
    stale: int
    rate: float | None


class Quality(_ReportModel):
    """The mean score of the graded trials, and the mean disagreement between their graders."""

    mean: float | None
    graded: int
    eligible: int
    disagreement: float | None


class ModelCost(_ReportModel):
    """The usage of one model and its computed cost, even if a bill replaced that cost."""

    model: str | None
    calls: int
    unpriced_calls: int
    input_tokens: int | None
    output_tokens: int | None
    cost_usd: float | None


class Cost(_ReportModel):
    """`total_usd` is all known spend. The ratios are over the covered trials, whose cost is complete."""

    total_usd: float | None
    estimated_usd: float | None
    covered_usd: float | None
    covered_trials: int
    covered_verified: int
    unpriced_calls: int
    coverage: float | None
    per_run_usd: float | None
    per_verified_outcome_usd: float | None
    by_model: list[ModelCost] = []

    @property
    def budgeted_usd(self) -> float | None:
        """The cost per outcome that a budget applies to."""
        return self.per_verified_outcome_usd


class AuditedCost(Cost):
    """The cost of an audited sample, with a projection that gives unchecked completions the sample's verified rate."""

    projected_per_outcome_usd: float | None

    @property
    def budgeted_usd(self) -> float | None:
        """The cost per outcome that a budget applies to."""
        return self.projected_per_outcome_usd


class Workload(_ReportModel):
    """The mean tokens per trial and the 95th percentile of duration. Each is null unless known for every trial."""

    tokens_per_trial: float | None
    p95_seconds: float | None


class Interval(_ReportModel):
    """A two-sided 95% interval."""

    low: float
    high: float


class Intervals(_ReportModel):
    """Intervals clustered by task. Each is null if there is too little data."""

    verified_rate: Interval | None = None
    checked_false_success_rate: Interval | None = None
    effect_integrity: Interval | None = None
    progress: Interval | None = None
    cost_per_verified_outcome_usd: Interval | None = None
    projected_per_outcome_usd: Interval | None = None


class Difference(_ReportModel):
    """The variant's rate minus the baseline's, with its 95% interval."""

    difference: float | None = None
    low: float | None = None
    high: float | None = None


class Ratio(_ReportModel):
    """The variant's value divided by the baseline's, with its 95% interval."""

    ratio: float | None = None
    low: float | None = None
    high: float | None = None


class CostDriver(_ReportModel):
    """One factor of the ratio of costs per verified outcome. The product of the drivers' ratios is that ratio."""

    name: Literal["failures", "calls", "tokens", "model", "cost_per_run"]
    baseline: float
    variant: float
    ratio: float


class Comparison(_ReportModel):
    """A variant against its baseline. `more_trials` more of each would detect a difference of the observed size."""

    baseline: str
    paired: bool
    tasks: int
    skipped_tasks: int
    trials_without_task: int
    verified_rate: Difference
    cost_per_verified_outcome: Ratio
    projected_cost_per_outcome: Ratio | None = None
    cost_drivers: list[CostDriver] = []
    more_trials: int | None = None


class Check(_ReportModel):
    """One evaluated check. The SQL `condition` selects `trial_count` violating trials; `trials` has the first ids."""

    stage: Stage
    name: str
    status: Verdict
    value: int | float | None
    limit: int | float | None
    reason: str
    condition: str | None = None
    trials: list[str] = []
    trial_count: int = 0
    more_trials: int | None = None


class Period(_ReportModel):
    """The trials that started in one period of the trend."""

    start: datetime
    trials: int
    verified: int
    judged: int
    verified_rate: float | None
    per_verified_outcome_usd: float | None


class Verifier(_ReportModel):
    """A source of evidence. Those of kind `quality` are graders."""

    kind: str
    name: str | None
    version: str | None


class VariantReport(_ReportModel):
    """One report row: a service, environment and variant. Its verdict is null if the service is not gated."""

    variant: str
    service: str | None
    environment: str | None
    verdict: Verdict | None = "inconclusive"
    is_baseline: bool = False
    trials: int
    incomplete_trials: int = 0
    completions: Completions
    outcomes: Outcomes
    false_success_rate: float | None
    checked_false_success_rate: float | None
    effects: Effects
    progress: Progress
    quality: Quality
    cost: AuditedCost | Cost
    workload: Workload
    intervals: Intervals = Field(default_factory=Intervals)
    pass_at_k: dict[str, float] = {}
    pass_hat_k: dict[str, float] = {}
    comparison: Comparison | None = Field(None, exclude_if=lambda comparison: comparison is None)
    checks: list[Check] = []
    revisions: list[str] = []
    verifiers: list[Verifier] = []
    trend: list[Period] = []

    @property
    def deployment_key(self) -> tuple[str | None, str | None]:
        """The service and environment, within which variants are compared."""
        return self.service, self.environment

    @property
    def affects_verdict(self) -> bool:
        """Whether this row's verdict counts toward the report's."""
        return self.verdict is not None and not self.is_baseline

    def find_blocking_check(self) -> Check | None:
        """Return the first check whose status is this row's verdict, or None if the row passes."""
        return next((check for check in self.checks if check.status == self.verdict != "pass"), None)


class RevisedWindow(_ReportModel):
    """An earlier window whose verdict has changed since it was reported."""

    report_id: str | None = None
    since: datetime
    until: datetime
    was: Verdict
    now: Verdict


class Report(_ReportModel):
    """The Outcomegate gate report. Its top-level `checks` belong to no variant."""

    verdict: Verdict = "inconclusive"
    unmatched_evidence: int
    issued_at: datetime
    schedule: str | None = None
    selection: Selection
    policy_file: str | None = None
    policy_hash: str
    price_catalogue: str
    checks: list[Check] = []
    variants: list[VariantReport]
    revised_windows: list[RevisedWindow] = []

    def compute_verdicts(self) -> None:
        """Set the verdicts of the rows and of the report from their checks."""
        for row in self.variants:
            row.verdict = row.verdict and get_worst_verdict(check.status for check in row.checks)
        row_verdict = get_worst_verdict(row.verdict for row in self.variants if row.verdict and row.affects_verdict)
        self.verdict = get_worst_verdict([row_verdict, *(check.status for check in self.checks)])

    def build_tables(self) -> list[Table]:
        """Return the tables that every format renders after the variants."""
        rows = [
            (format_timestamp(window.since), format_timestamp(window.until), window.was, window.now)
            for window in self.revised_windows
        ]
        title = "Earlier windows whose verdict has changed"
        return [Table(title, ("From", "Until", "Was", "Now"), rows)] if rows else []
