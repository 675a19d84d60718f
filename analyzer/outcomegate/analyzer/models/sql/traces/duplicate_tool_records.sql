-- Grain: one row per further record of a tool call, with the record that represents the call.
-- materialized
-- skip_unless: from nested_tool_duplicates union all from parallel_tool_duplicates
-- empty_columns: record_seq bigint, call_seq bigint
select nested.record_seq, coalesce(original_seq, outer_seq) as call_seq
from nested_tool_duplicates as nested
left join parallel_tool_duplicates as parallel on parallel.record_seq = outer_seq
union all
select record_seq, original_seq from parallel_tool_duplicates where record_seq <> original_seq
