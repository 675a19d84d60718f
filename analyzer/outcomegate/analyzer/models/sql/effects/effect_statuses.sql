-- Grain: one row per effect, with its status and the reason for it.
select
    effect_id,
    trial_id,
    trial_hash,
    tool,
    case when call_status = 'denied' then 'denied' when verdict in ('verified', 'failed', 'denied') then verdict else 'unknown' end as status,
    case
        when verdict is not null then verdict
        when call_status in ('denied', 'unobserved') then call_status
        when tool_class = 'unclassified' then 'unclassified'
        when timed_out then 'timeout'
        when call_status = 'error' then 'error'
        else 'missing'
    end as reason,
    attempts,
    coalesce(duplicates, 0) as duplicates,
    call_status,
    start_ns,
    end_ns,
    trace_id,
    span_id,
    tool_call_id,
    idempotency_key,
    arguments,
    arguments_digest
from grouped_effects
left join effect_verdicts using (effect_id)
