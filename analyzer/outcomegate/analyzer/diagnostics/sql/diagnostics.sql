-- Grain: one row per (problem code, subject) in `selected_trials`, with an example trial. The subject is the model, tool,
-- verifier or signal concerned, or null.
with unpriced_usage as (
    from model_usage semi join (from selected_trials where unpriced_calls > 0) using (trial_id)
),
unknown_effects as (from effects semi join selected_trials using (trial_id) where status = 'unknown'),
unavailable_checks as (
    select matched_trial_id as trial_id, verifier, detail, seq
    from evidence
    semi join (
        select trial_id as matched_trial_id from selected_trials where outcome = 'unavailable' or effects_unknown > 0
    ) using (matched_trial_id)
    anti join (from effect_evidence_links anti join unknown_effects using (effect_id)) using (seq)
    where stands and status = 'unavailable'
),
trial_problems as (
    select trial_id, unnest([
        case when outcome = 'missing' and completion = 'declared' then 'no_verdict' end,
        case when lost_calls > 0 or usage_mismatch then 'lost_calls' end,
        case when llm_calls = 0 and not cost_covered and completion <> 'open' then 'no_model_calls' end,
        case when mixed_variants is not null then 'mixed_variants' end,
        case when completion = 'open' then 'open_trials' end,
        case when overdue then 'overdue_waits' end,
        case when task_id is null then 'no_task' end,
        case when variant = 'default' then 'no_variant' end
    ]) as code
    from selected_trials
),
occurrences as (
    select code, trial_id, 1 as count from trial_problems where code is not null
    union all by name
    select 'unpriced_model' as code, model as subject, trial_id, unpriced_calls - calls_without_usage as count from unpriced_usage
    union all by name
    select 'missing_usage' as code, model as subject, trial_id, calls_without_usage as count from unpriced_usage
    union all by name
    select
        case reason when 'unclassified' then 'unclassified_tool' when 'unobserved' then 'unobserved_calls' else 'unverified_effects' end as code,
        tool as subject, trial_id, 1 as count
    from unknown_effects
    where reason not in ('unavailable', 'stale')
    union all by name
    select 'verifier_unavailable' as code, verifier as subject, trial_id, 1 as count, detail, seq from unavailable_checks
    union all by name
    select 'stale_verdicts' as code, verifier as subject, trial_id, 1 as count
    from evidence_links
    semi join (from selected_trials where outcome = 'unavailable' or effects_unknown > 0) using (trial_id)
    where stands and stale
    union all by name
    select 'copied_traces' as code, trial_id, 1 as count from trial_traces semi join selected_trials using (trial_id) where is_copy
    union all by name
    select 'unmatched_evidence' as code, 1 as count from evidence where unmatched and observed_at >= $since::timestamp
    union all by name
    select 'rejected_items' as code, signal as subject, items as count from rejections where day >= $since::timestamp::date
    union all by name
    select 'repeated_responses' as code, trial_id, calls - 1 as count
    from (select calls, trial_ids[-1] as trial_id from repeated_responses)
    semi join selected_trials using (trial_id)
)
select code, subject, sum(count)::bigint as count, min(trial_id) as trial_id, arg_max(detail, seq) as detail
from occurrences
where count > 0
group by all
