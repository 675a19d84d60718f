-- Grain: one row per gap that one trace shows. `tool_record_seq` is set if the gap matters only where that call is an effect.
-- materialized
-- skip_unless: from detected_gaps
-- empty_columns: record_seq bigint, trace_hash ubigint, segment_key ubigint, span_id ubigint, scope_name varchar, kind varchar,
--     attribute varchar, value varchar, tool_record_seq bigint
select record_seq, trace_hash, segment_key, if(is_log, parent_span_id, span_id) as span_id, scope_name, kind, attribute, value,
    coalesce(call_seq, tool_record_seq) as tool_record_seq
from detected_gaps
join records_with_ancestry using (record_seq)
join resource_scopes using (origin_id)
left join duplicate_tool_records using (record_seq)
