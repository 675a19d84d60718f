-- Grain: one row per evidence record, with the trial that it references, if that trial has spans or is defined by evidence alone.
-- materialized
with by_trial as (
    select segment_trial_id as reference, min(trial_id) as trial_id from trial_segments group by all
),
by_trace as (
    select trace_id as reference, case when min(trial_id) = max(trial_id) then min(trial_id) end as trial_id
    from trial_links
    where trace_id in (
        select coalesce(trace_id, lower(trial_id)) from evidence_rows where trace_id is not null or length(trial_id) = 32
    )
    group by all
),
joined as not materialized (
    select
        record.* exclude (detail, sent_by, observed_at, latest_observed_at) rename (trial_id as record_trial_id),
        least(observed_at, received_at) as observed_time,
        coalesce(observed_at > received_at, false) as is_future_dated,
        -- What started after this time cannot have been observed.
        least(coalesce(latest_observed_at, observed_at), received_at) as covers_until,
        coalesce(record.trial_id, record.trace_id) as reference,
        coalesce(by_trial.trial_id, by_trace.trial_id) as segment_trial_id,
        by_trial.reference is null and by_trace.reference is null as is_spanless
    from evidence_rows as record
    left join by_trial on by_trial.reference = record.trial_id
    left join by_trace on by_trace.reference = coalesce(record.trace_id, lower(record.trial_id))
)
select
    * exclude segment_trial_id replace (coalesce(verifier, '') as verifier),
    concat(span_id, chr(31), tool_call_id, chr(31), idempotency_key) as call_reference,
    case
        when kind = 'dismissal' then null
        when not is_spanless then segment_trial_id
        when reference in (select coalesce(trial_id, trace_id) from evidence_rows where variant is not null) then reference
    end as trial_id
from joined
