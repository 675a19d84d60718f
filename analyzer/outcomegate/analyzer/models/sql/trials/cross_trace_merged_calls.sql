-- Grain: one row per model call that several traces contain.
-- skip_unless: from cross_trace_duplicates
-- empty_columns: record_seq bigint
with call_records as (
    from trace_model_calls join (select record_seq, original_seq from cross_trace_duplicates) using (record_seq)
)
from merge_model_calls('call_records')
