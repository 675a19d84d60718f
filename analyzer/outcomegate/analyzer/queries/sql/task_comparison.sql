-- Grain: one row per task, with the results of `$baseline` (`before`) and of the other variant in `trial_counts` (`after`).
-- `per_run_usd` is null unless the cost of every trial is complete.
with variant_results as (
    select
        task_id,
        variant = $baseline as is_baseline,
        struct_pack(
            trials := count(*),
            verified := sum(verified)::bigint,
            judged := sum(judged)::bigint,
            verified_rate := sum(verified) / nullif(sum(judged), 0),
            per_run_usd := case when min(covered) = 1 then avg(covered_usd) end
        ) as result
    from trial_counts
    where is_charged and task_id is not null
        and service is not distinct from $candidate_service and environment is not distinct from $candidate_environment
    group by task_id, is_baseline
),
paired_results as (
    select task_id, any_value(result) filter (is_baseline) as before, any_value(result) filter (not is_baseline) as after
    from variant_results
    group by task_id
)
select
    *,
    after.verified_rate - before.verified_rate as difference,
    after.per_run_usd / nullif(before.per_run_usd, 0) as cost_ratio,
    case
        when after is null then 'skipped'
        when before is null then 'new'
        when difference is null then 'unchecked'
        when difference < 0 then 'worse'
        when difference > 0 then 'better'
        else 'same'
    end as change
from paired_results
