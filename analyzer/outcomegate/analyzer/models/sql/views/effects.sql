-- One row is an effect: one or more attempts to change something outside the agent.
select
    trial_id, -- The trial that attempted it
    tool, -- Null if the model requested a tool that the telemetry does not name
    status, -- verified, failed, unknown or denied
    reason, -- For unknown: stale, unavailable, unobserved, unclassified, timeout, error or missing. Else the status
    attempts, -- The calls that share its idempotency key or call id
    duplicates, -- Extra matching rows in the target system
    as_time(start_ns) as start_time, -- Of the first attempt, UTC
    as_time(end_ns) as end_time, -- Of the last attempt, UTC
    call_status, -- How the last attempt's span ended: ok, error, denied or unobserved
    real_trace_id(trace_id) as trace_id, -- Of the last attempt
    hex_id(span_id) as span_id, -- Of the last attempt; if unobserved, of the model call that requested it
    tool_call_id, -- Of the last attempt
    idempotency_key, -- From the attribute or the argument
    arguments::json as arguments, -- Of the last attempt; null if not recorded
    hex_id(arguments_digest) as arguments_hash, -- Equal for equal arguments, key order and the idempotency key aside
    hex_id(effect_id) as effect_id -- Names this effect; evidence may give it as its tool_call_id, with the trial
from effect_statuses
