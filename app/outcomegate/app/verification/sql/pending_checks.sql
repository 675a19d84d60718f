-- Grain: one row per target (an effect or a trial) of a pending check.
-- A check is one execution of the verifier for all the targets of a trial that have the same `check_key`. A target is
-- verified if the check's match count exceeds its `row_index`.
--
-- Inputs: `targets`, from effect_targets or outcome_targets, with `check_key`, `arguments_key` and `is_selected`;
-- `records`, the verifier's evidence records with the `target_id` of each.
with history as (
    select
        target_id,
        arg_max(
            {status: status, match_count: count, observed_at: observed_at, span_id: span_id, stale: stale, version: verifier_version},
            (observed_at, seq)
        ) filter (status <> 'unavailable') as verdict,
        list(observed_at) filter (status = 'failed' and verifier_version = $version) as failure_times,
        count(*) filter (status = 'unavailable') as unavailable_count,
        arg_max(detail, seq) filter (status = 'unavailable') as last_unavailable_detail
    from records
    group by all
),
states as materialized (
    select
        target_id, trial_id, check_key, start_time, end_time, call_status, is_ready, is_selected,
        verdict.status as last_status, verdict.match_count as last_count, verdict.observed_at as verdict_time,
        verdict.version = $version as is_current_version,
        coalesce(unavailable_count, 0) as unavailable_count, last_unavailable_detail,
        list_min(list_filter(failure_times, lambda failure_time: failure_time >= end_time)) as first_failure_time,
        is_ready and is_selected and coalesce(
            verdict is null
            or $recheck
            or verdict.stale
            or verdict.span_id <> span_id
            or end_time between verdict.observed_at + interval 1 microsecond and timezone('UTC', now()),
            false
        ) as needs_verdict
    from targets
    left join history using (target_id)
),
-- An optimization: drops each `check_key` to which no rule below can apply.
candidates as materialized (
    from states
    semi join (
        select check_key
        from states
        group by all
        having bool_or(needs_verdict)
            or (bool_or(last_status = 'failed') and max(end_time) > $recheck_cutoff::timestamp)
            or (
                count(*) > 1 and bool_or(is_selected)
                and bool_or(last_status = 'verified' and (call_status = 'error' or first_failure_time is not null))
            )
    ) using (check_key)
),
-- A target has low priority if its call errored, or if it had failed before another target with the same key ran.
-- A matching row is then likely another target's, so it gets only the rows that no target of any trial claims.
classified as materialized (
    select
        candidates.*,
        call_status = 'error' or coalesce(activity.max_end_time > first_failure_time, false) as is_low_priority,
        last_status is distinct from 'failed' as claims_row
    from candidates
    asof left join (
        select check_key, start_time, max(max(end_time)) over (partition by check_key order by start_time) as max_end_time
        from candidates
        semi join (from candidates where first_failure_time is not null) using (check_key)
        group by check_key, start_time
    ) as activity
        on activity.check_key = candidates.check_key
        and if(last_status = 'verified', verdict_time, 'infinity') >= activity.start_time
),
low_priority as materialized (
    select *,
        count(*) over (
            partition by check_key order by call_status = 'error', start_time, target_id rows unbounded preceding
        ) - 1 as earlier_claim_count
    from classified
    where is_low_priority and claims_row
),
-- The match count of a trial's last check. This inverts `distribute_counts` in verdicts.py.
observed_rows as (
    select
        check_key, state.trial_id,
        sum(coalesce(last_count, 1)) - count(distinct coalesce(arguments_key, target_id)) + 1 as row_count
    from classified as state
    semi join low_priority using (check_key, trial_id)
    join (select target_id, arguments_key from targets) using (target_id)
    where last_status = 'verified'
    group by all
),
-- Targets verified by a row that belongs to a target whose telemetry was received later. A target that started after
-- the row was observed cannot have written it.
contested as (
    select target_id, true as is_contested
    from (from low_priority where last_status = 'verified' and is_current_version) as target
    join observed_rows using (check_key, trial_id)
    asof left join (
        select check_key, start_time, sum(count(*)) over (partition by check_key order by start_time) as claim_count
        from classified
        semi join low_priority using (check_key)
        where claims_row and not is_low_priority
        group by check_key, start_time
    ) as claims on claims.check_key = target.check_key and target.verdict_time >= claims.start_time
    where coalesce(claim_count, 0) + earlier_claim_count >= row_count
),
checks as (
    select
        check_key, trial_id,
        max(end_time) as check_end_time,
        -- Retries are shuffled, so that checks that always time out cannot starve the others.
        if(min(unavailable_count) > 0, hash(check_key, trial_id, $seed), 0) as retry_order
    from classified
    left join contested using (target_id)
    group by check_key, trial_id
    having bool_and(is_ready) and (
        bool_or(needs_verdict or is_contested)
        or (bool_or(is_selected and last_status = 'failed') and max(end_time) > $recheck_cutoff::timestamp)
    )
),
ranked as (
    select
        target_id, check_end_time, retry_order, needs_verdict, last_status, last_count,
        unavailable_count, last_unavailable_detail,
        if(
            is_low_priority,
            row_number() over (
                partition by check_key order by is_low_priority, call_status = 'error', not claims_row, start_time, target_id
            ),
            row_number() over (
                partition by check_key, trial_id order by is_low_priority, call_status <> 'ok', start_time, target_id
            )
        ) - 1 as row_index
    from classified
    left join checks using (check_key, trial_id)
    where claims_row or retry_order is not null
)
select * exclude (start_time, end_time, call_status, is_ready, is_selected, check_end_time), check_end_time as end_time
from targets
join ranked using (target_id)
where retry_order is not null
