-- Grain: one row per span that has token counts only inside a serialized value, in a trace with no counted model call.
-- skip_unless: from normalized_records where payload_usage_key is not null
-- empty_columns: record_seq bigint
select record_seq, 'unread_usage' as kind, payload_usage_key as attribute
from normalized_records
anti join (from trace_model_calls where input_tokens is not null) using (trace_hash)
where payload_usage_key is not null and unread_usage is null
