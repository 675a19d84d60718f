-- Grain: one row per (service, environment, variant), with its signals. An empty denominator gives null.
-- The last column of `totals` is replaced by the aggregates of the declared checks, which may use the aliases above it.
with totals as (
    select
        service,
        environment,
        variant,
        any_value(row_key) as row_key,
        approx_count_distinct(task_id) + count(*) - count(task_id) as approximate_task_count,
        min(start_time) as min_start_time,
        max(start_time) as max_start_time,
        count(*) filter (incomplete) as incomplete_trials,
        coalesce(sum(columns('^(trial_count|declared|waiting|abandoned|open|overdue|checked|false_successes)$')), 0)::bigint as '\0',
        coalesce(sum(columns('^(verified|failed|unavailable|judged|graded|unpriced_calls)$')), 0)::bigint as '\0',
        coalesce(sum(columns('^covered(_verified)?$')), 0)::bigint as '\0',
        coalesce(sum(columns('^effects_(verified|failed|unknown|denied|duplicate)$|^windows_(advanced|stalled|waiting|stale)$')), 0)::bigint as '\0',
        exact_sum(score) / nullif(sum(graded), 0) as mean_quality,
        exact_sum(case when graded = 1 and graders > 1 then quality_spread end) as disagreement_sum,
        sum(graded * (graders > 1)::integer) as multiply_graded_count,
        exact_sum(cost_usd) as total_usd,
        exact_sum(estimated_usd) as estimated_usd,
        exact_sum(covered_usd) as covered_usd,
        case when count(duration_ms) = count(*) filter (is_charged) then quantile_disc(duration_ms, 0.95) / 1000 end as p95_seconds,
        case when sum(metered) = sum(trial_count) then coalesce(sum(tokens), 0) / sum(trial_count) end as tokens_per_trial,
        exact_sum(covered_usd) / nullif(sum(covered_verified), 0) as per_verified_outcome_usd,
        exact_sum(covered_usd) / nullif(sum(covered_verified) * (sum(covered_declared) / nullif(sum(covered_checked), 0)), 0)
            as projected_per_outcome_usd,
        $unmatched_evidence_count::bigint as unmatched_evidence_count,
        $evidence_count::bigint as evidence_count,
        $measurements as measurements
    from trial_counts
    group by service, environment, variant
)
select
    service,
    environment,
    variant,
    row_key,
    approximate_task_count,
    min_start_time,
    max_start_time,
    trial_count as trials,
    incomplete_trials,
    struct_pack(
        declared, waiting, abandoned, open, overdue, checked, "false" := false_successes, unverified := declared - checked
    ) as completions,
    false_successes / nullif(declared, 0) as false_success_rate,
    false_successes / nullif(checked, 0) as checked_false_success_rate,
    struct_pack(
        verified,
        failed,
        unavailable,
        missing := trial_count - verified - failed - unavailable,
        judged,
        verified_rate := verified / nullif(judged, 0)
    ) as outcomes,
    struct_pack(
        verified := effects_verified,
        failed := effects_failed,
        unknown := effects_unknown,
        denied := effects_denied,
        duplicate := effects_duplicate,
        integrity := effects_verified / nullif(effects_verified + effects_failed + effects_unknown, 0)
    ) as effects,
    struct_pack(
        advanced := windows_advanced,
        active := windows_advanced + windows_stalled,
        waiting := windows_waiting,
        stale := windows_stale,
        rate := windows_advanced / nullif(windows_advanced + windows_stalled, 0)
    ) as progress,
    struct_pack(
        graded,
        eligible := trial_count - waiting,
        mean := mean_quality,
        disagreement := disagreement_sum / nullif(multiply_graded_count, 0)
    ) as quality,
    struct_pack(
        total_usd,
        estimated_usd,
        covered_usd,
        covered_trials := covered,
        covered_verified,
        unpriced_calls,
        coverage := covered / nullif(trial_count, 0),
        per_run_usd := covered_usd / nullif(covered, 0),
        per_verified_outcome_usd,
        projected_per_outcome_usd
    ) as cost,
    struct_pack(p95_seconds, tokens_per_trial) as workload,
    measurements
from totals
order by service, environment, min_start_time, variant
