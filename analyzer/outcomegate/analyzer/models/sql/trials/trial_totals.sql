-- Grain: one row per trial, with everything that does not depend on the time of the query.
with models as (
    select trial_hash, sum(columns('calls|_tokens$'))::bigint as '\0', exact_sum(cost_usd) as model_usd
    from model_usage_totals
    group by all
),
tools as (
    select
        trial_hash,
        count_if(status <> 'unobserved')::bigint as tool_calls,
        exact_sum(case when status <> 'denied' then cost_usd end) as tool_usd
    from classified_tool_calls
    group by all
),
effect_counts as (
    select
        trial_hash,
        count_if(status = 'verified')::bigint as effects_verified,
        count_if(status = 'failed')::bigint as effects_failed,
        count_if(status = 'unknown')::bigint as effects_unknown,
        count_if(status = 'denied')::bigint as effects_denied,
        sum(duplicates)::bigint as effects_duplicate
    from effect_statuses
    group by all
),
gaps as (
    select
        trial_hash,
        bool_or(affects = 'cost' and not accepted) as has_cost_gap,
        bool_or(affects in ('effects', 'identity') and not accepted) as has_completeness_gap,
        bool_or(affects = 'precision') as has_precision_gap,
        bool_or(kind = 'sampled_traces') as has_sampling_gap,
        bool_or(kind = 'usage_mismatch') as usage_mismatch
    from trial_gaps
    group by all
)
select
    configured_trials.* exclude (required_verifiers, provider_requests, accepted_gaps),
    list_contains(accepted_gaps, 'sampled_traces') as accepts_sampling,
    coalesce(columns('^has_.*_gap$|^usage_mismatch$'), false) as '\0',
    case
        when reported_outcome is null then 'missing'
        when reported_outcome = 'verified' and not list_has_all(outcome_verifiers, required_verifiers) then 'unavailable'
        else reported_outcome
    end as outcome,
    verifiers,
    quality,
    quality_spread,
    coalesce(columns('^(graders|windows_.*|effects_.*|tool_calls|calls_without_usage)$'), 0) as '\0',
    coalesce(calls, 0) as llm_calls,
    if(billed_model_usd is null, coalesce(models.unpriced_calls, 0), 0) as unpriced_calls,
    greatest(coalesce(provider_requests, 0) - coalesce(calls, 0), 0) as lost_calls,
    input_tokens,
    output_tokens,
    case when input_tokens is not null then coalesce(columns('^(cache_read|cache_write|reasoning)_tokens$'), 0) end as '\0',
    billed_model_usd is not null as is_billed,
    known_sum(coalesce(billed_model_usd, model_usd), known_sum(tool_usd, billed_other_usd)) as cost_usd,
    case when coalesce(billed_model_usd, model_usd, tool_usd, billed_other_usd) is not null
        then coalesce(known_sum(case when billed_model_usd is null then model_usd end, tool_usd), 0)
    end as estimated_usd
from configured_trials
left join models using (trial_hash)
left join tools using (trial_hash)
left join effect_counts using (trial_hash)
left join gaps using (trial_hash)
left join trial_evidence using (trial_id)
