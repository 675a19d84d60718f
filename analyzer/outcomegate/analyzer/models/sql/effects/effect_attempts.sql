-- Grain: one row per tool call that is an attempt at an effect.
-- materialized
select record_seq, position, segment_key, trial_id, trial_hash, trace_id, span_id, start_ns, end_ns, tool, tool_call_id, idempotency_key,
    arguments, arguments_digest, status, timed_out, tool_class, required_verifiers
from classified_tool_calls
where tool_class in ('effect', 'unclassified')
