-- Grain: one row per attempt that has no id of any kind, numbered among the log records that are equal to it.
-- skip_unless: from effect_attempts where span_id is null
-- empty_columns: record_seq bigint, position bigint, ordinal bigint
select record_seq, position, row_number() over (partition by trace_id, tool, start_ns, arguments_digest order by record_seq) as ordinal
from effect_attempts
where span_id is null and tool_call_id is null and idempotency_key is null
