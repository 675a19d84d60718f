-- Grain: one row per effect, with the fields of its last attempt.
-- materialized
select * exclude last_attempt, unnest(last_attempt)
from (
    select
        effect_id,
        count(*) as attempts,
        min(start_ns) as start_ns,
        max(start_ns) as last_start_ns,
        max(end_ns) as end_ns,
        arg_max_null(
            struct_pack(
                trial_id, trial_hash, tool, trace_id, span_id, tool_call_id, idempotency_key, arguments, arguments_digest,
                call_status := status, timed_out, tool_class, required_verifiers
            ),
            (build_sort_key(0, start_ns, span_id) << 24) + position
        ) as last_attempt
    from effect_calls
    group by all
)
