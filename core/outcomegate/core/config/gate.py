"""The `[gate]` section of the policy, whose fields declare the gate's checks.

To add a check, add one field to `Gate`. Its name is the policy key, and its type determines the valid limits.
"""

from pydantic import Field

from outcomegate.core.config.gate_checks import (
    EFFECT_INTEGRITY,
    FALSE_SUCCESS_RATE,
    PROGRESS_RATE,
    UNSUCCESSFUL_TRIALS,
    VERIFIED_RATE,
    CheckDefinition,
    CostPerOutcome,
    Count,
    Rate,
    Statistic,
)
from outcomegate.core.config.gate_limits import Budget, CountLimit, FixedCount, FixedRate, RateLimit
from outcomegate.core.config.section import Amount, Section


class Gate(Section):
    """The limits of the gate's checks. Within a stage, checks are reported in the order of these fields."""

    min_trials: FixedCount = CheckDefinition(
        stage="coverage",
        direction="min",
        unit="count",
        metric=Count("sum(trial_count)", "sum(trial_count)"),
        description="The minimum number of selected trials.",
        message="{value} selected",
        reports_shortfall=True,
    ).to_field(default=1)

    max_unverified_rate: RateLimit = CheckDefinition(
        stage="coverage",
        direction="max",
        unit="rate",
        metric=Rate("unverified", "declared"),
        description="The maximum rate of declared completions that were not checked."
        " Above 0, the checked ones are treated as an audited sample.",
        message="{value} without a verdict",
        noun="declared completion",
        violation="completion = 'declared' and outcome in ('unavailable', 'missing')",
        no_data_message="no trial declared completion",
        signal="unverified",
    ).to_field(default=0.0)

    max_waiting_rate: RateLimit = CheckDefinition(
        stage="coverage",
        direction="max",
        unit="rate",
        metric=Rate("waiting", "trial_count"),
        description="The maximum rate of waiting trials.",
        message="{value} waiting",
        violation="completion = 'waiting'",
        no_data_message="there is no trial",
    ).to_field(default=0.5)

    max_open_trials: CountLimit = CheckDefinition(
        stage="coverage",
        direction="max",
        unit="count",
        metric=Count("sum(open)", "sum(trial_count)"),
        description="The maximum number of trials whose end has not been received, or a percentage of all trials.",
        message="{value} still open",
        violation="completion = 'open'",
    ).to_field(default=0)

    max_unmatched_evidence: CountLimit = CheckDefinition(
        stage="coverage",
        direction="max",
        unit="count",
        metric=Count("unmatched_evidence_count", "evidence_count"),
        description="The maximum number of evidence records in the window that match no trial or call,"
        " or a percentage of the window's records that are in effect.",
        message="{value} matching nothing",
        noun="evidence record",
        command='outcomegate sql "from evidence where unmatched"',
        page="/unmatched",
    ).to_field(default=0)

    max_incomplete_trials: CountLimit = CheckDefinition(
        stage="coverage",
        direction="max",
        unit="count",
        metric=Count("incomplete_trials", "sum(trial_count)"),
        description="The maximum number of trials with a telemetry gap that may hide an effect or misattribute the"
        " trial, or a percentage of all trials.",
        message="{value} with a gap in its telemetry",
        violation="incomplete",
    ).to_field(default=0)

    max_false_success_rate: RateLimit = CheckDefinition(
        stage="false_success",
        direction="max",
        unit="rate",
        metric=FALSE_SUCCESS_RATE,
        description="The maximum rate of false successes among the declared completions that were checked,"
        " so that a broken verifier cannot lower it.",
        message='{value} said "done" and failed verification',
        noun="checked trial",
        violation="false_success",
        no_data_message="no declared completion was checked",
        signal="false_success",
    ).to_field(default=0.0)

    max_unknown_effects: CountLimit = CheckDefinition(
        stage="unknown_effects",
        direction="max",
        unit="count",
        metric=Count("sum(effects_unknown)", "sum(effects_attempted)"),
        description="The maximum number of effects that no evidence has resolved,"
        " or a percentage of the effects that were not denied.",
        message="{value} of unknown effect",
        noun="tool call",
        violation="effects_unknown > 0",
        signal="effects",
        command="outcomegate effects --status unknown",
        page="/effects",
    ).to_field(default=0)

    max_duplicate_effects: CountLimit = CheckDefinition(
        stage="unknown_effects",
        direction="max",
        unit="count",
        metric=Count("sum(effects_duplicate)", "sum(effects_attempted)"),
        description="The maximum number of duplicate effects, or a percentage of the effects that were not denied.",
        message="{value} found",
        noun="duplicate effect",
        violation="effects_duplicate > 0",
        signal="effects",
    ).to_field(default=0)

    min_effect_integrity: RateLimit = CheckDefinition(
        stage="floors",
        direction="min",
        unit="rate",
        metric=EFFECT_INTEGRITY,
        description="The minimum rate of verified effects among the verified, failed and unknown ones."
        " The check is omitted if there are no effects.",
        message="{value} verified",
        noun="effect",
        violation="effects_failed + effects_unknown > 0",
        no_data_message=None,
        signal="effects",
    ).to_field(default=1.0)

    min_verified_rate: RateLimit = CheckDefinition(
        stage="floors",
        direction="min",
        unit="rate",
        metric=VERIFIED_RATE,
        description="The minimum rate of verified trials among those that were checked or abandoned."
        " A variant with no verified outcome never passes.",
        message="{value} verified",
        noun="checked or abandoned trial",
        violation=UNSUCCESSFUL_TRIALS,
        no_data_message="no trial was checked",
        zero_message="no outcome was verified",
    ).to_field(default=1.0)

    max_verified_rate_drop: FixedRate | None = Field(
        default=None,
        description="The maximum drop in verified rate from the baseline."
        " It passes only if the whole 95% interval is within the limit. Stage: `floors`.",
    )

    min_progress: RateLimit | None = CheckDefinition(
        stage="floors",
        direction="min",
        unit="rate",
        metric=PROGRESS_RATE,
        description="The minimum rate of progress windows that advanced, among those that advanced or stalled.",
        message="{value} advanced",
        noun="active window",
        violation="windows_stalled > 0",
        no_data_message="no progress was observed",
        signal="progress",
    ).to_field(default=None)

    min_quality: RateLimit | None = CheckDefinition(
        stage="optimize",
        direction="min",
        unit="score",
        metric=Statistic("mean_quality", baseline_rate=Rate("score", "graded")),
        description="The minimum mean score of the graded trials.",
        message="quality is {value}",
        violation="completion <> 'waiting' and quality < $limit",
        no_data_message="no trial was graded",
        signal="quality",
    ).to_field(default=None)

    max_cost_per_verified_outcome_usd: Budget | None = CheckDefinition(
        stage="optimize",
        direction="max",
        unit="usd",
        metric=CostPerOutcome(
            "per_verified_outcome_usd", "projected_per_outcome_usd", "a verified outcome is projected to cost {value}"
        ),
        description="The maximum cost per verified outcome, in US dollars."
        " For an audited sample it applies to the projected cost.",
        message="a verified outcome costs {value}",
        violation="cost_covered and (outcome <> 'verified' or cost_usd > $limit)",
        no_data_message="no verified outcome has a known cost",
        signal="cost",
    ).to_field(default=None)

    min_cost_coverage: RateLimit = Field(
        default=1.0, description="The rate of trials with a complete cost below which the cost budget is inconclusive."
    )

    max_tokens_per_trial: Amount | None = CheckDefinition(
        stage="optimize",
        direction="max",
        unit="tokens",
        metric=Statistic("tokens_per_trial"),
        description="The maximum mean of a trial's input and output tokens.",
        message="a trial takes {value} tokens on average",
        violation="llm_calls = 0 or calls_without_usage + lost_calls > 0 or completion = 'open'"
        " or input_tokens + output_tokens > $limit",
        no_data_message="some trials' tokens are unknown",
    ).to_field(default=None)

    max_p95_seconds: Amount | None = CheckDefinition(
        stage="optimize",
        direction="max",
        unit="seconds",
        metric=Statistic("p95_seconds"),
        description="The maximum 95th percentile of trial duration, by nearest rank, in seconds.",
        message="the 95th percentile is {value} s",
        violation="coalesce(duration_ms / 1000 > $limit, true)",
        no_data_message="some trials' durations are unknown",
    ).to_field(default=None)

    min_skill_precision: FixedRate | None = Field(
        default=None,
        description="The minimum precision of each skill in `run`. With neither skill limit set, both are 1."
        " Stage: `floors`.",
    )
    min_skill_recall: FixedRate | None = Field(
        default=None, description="The minimum recall of each skill in `run`. Stage: `floors`."
    )
    require_verifiers: list[str] = Field(
        default=[],
        description="The verifiers that must report. One with no record counts as `unavailable`."
        " A verifier that has a `tool` is required for that tool's effects, and any other for outcomes.",
    )

    @property
    def is_audited(self) -> bool:
        """Whether only a sample of the declared completions must be checked."""
        return self.max_unverified_rate != 0


CHECK_DEFINITIONS: dict[str, CheckDefinition] = {
    key: entry
    for key, field in Gate.model_fields.items()
    for entry in field.metadata
    if isinstance(entry, CheckDefinition)
}
"""The declared checks by policy key, in the order of their fields."""
