-- One row is a tool call, counted once however many spans show it. A call that nothing shows is only in `effects`.
select
    trial_id, -- The trial that made the call
    real_trace_id(trace_id) as trace_id, -- Null for a log record without a trace
    hex_id(span_id) as span_id, -- The outermost span of the call
    as_time(start_ns) as start_time, -- UTC
    tool, -- The tool's name
    tool_call_id, -- The id that the model gave the call
    arguments::json as arguments, -- Null if not recorded
    hex_id(arguments_digest) as arguments_hash, -- Equal for equal arguments, key order and the idempotency key aside
    idempotency_key, -- From the attribute or the argument
    (end_ns - start_ns) / 1e6 as duration_ms, -- End less start
    status, -- ok, error or denied
    tool_class, -- effect, read_only, plumbing or unclassified
    hex_id(effect_id) as effect_id, -- The row of `effects` that it belongs to
    case when status <> 'denied' then cost_usd end as cost_usd -- The policy's cost for a call of this tool
from tool_calls_with_effect
where status <> 'unobserved'
