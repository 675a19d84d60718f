-- Grain: one row per stored row (`seq`) or trial (`trial_id`) with no activity since `$cutoff`.
-- `is_blocked` is true if it could only be deleted together with a row whose `seq` exceeds `$max_deletable_seq`.
-- Trials that share a trace are retained or deleted together. Evidence is retained while any trial that it references is.
with recursive traces as materialized (
    select trace_id, max(time) >= $cutoff as is_recent, max(seq) > $max_deletable_seq as is_blocked
    from rows_with_trace
    where trace_id is not null
    group by all
),
links as materialized (from trial_trace_links),
shared_links as materialized (from links where trace_id in (select trace_id from links group by all having count(*) > 1)),
retained_closure(trial_id, is_recent) as (
    (
        select trial_id, is_recent from links join traces using (trace_id) where is_recent or is_blocked
        union
        select trial_id, true
        from trials
        where coalesce(end_time, start_time) >= $cutoff or (completion = 'waiting' and wait_deadline is not null)
        union
        select trial_id, false from evidence_links where seq > $max_deletable_seq and trial_id is not null
    )
    union
    select other.trial_id, is_recent
    from retained_closure
    join shared_links using (trial_id)
    join shared_links as other using (trace_id)
),
retained_trials as materialized (select trial_id, bool_or(is_recent) as is_recent from retained_closure group by all),
retained_traces as (
    select trace_id, bool_or(is_recent) as is_recent
    from (
        select trace_id, is_recent from traces where is_recent or is_blocked
        union all
        select trace_id, is_recent from links join retained_trials using (trial_id)
    )
    group by all
)
select seq, null as trial_id, retained_traces.trace_id is not null or seq > $max_deletable_seq as is_blocked
from rows_with_trace
left join retained_traces using (trace_id)
where time < $cutoff and is_recent is not true
union all
select seq, null, bool_or(retained_trials.trial_id is not null) or seq > $max_deletable_seq
from evidence_links
left join retained_trials using (trial_id)
group by seq
having not bool_or(if(evidence_links.trial_id is null, observed_time >= $cutoff, coalesce(is_recent, false)))
union all
select null, trial_id, retained_trials.trial_id is not null
from trials
left join retained_trials using (trial_id)
where is_recent is not true
