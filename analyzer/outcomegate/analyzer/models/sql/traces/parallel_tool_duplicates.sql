-- Grain: one row per outermost tool record that another instrumentation records too, with the original.
-- materialized
-- skip_unless: select trace_hash from normalized_records where role = 'tool' group by all having min(source) <> max(source)
-- empty_columns: record_seq bigint, original_seq bigint
with candidates as materialized (
    select record_seq, span_id, start_ns, end_ns, source, tool_call_id,
        hash(segment_key, text_key(tool)) as match_key, text_key(tool_call_id) >> 1 as hint, is_log::integer as precedence
    from records_with_ancestry
    anti join nested_tool_duplicates using (record_seq)
    where role = 'tool'
)
select record_seq, original_seq
from match_duplicates('candidates')
join candidates using (record_seq)
join (select record_seq as original_seq, tool_call_id as original_call_id from candidates) using (original_seq)
where coalesce(tool_call_id = original_call_id, true)
