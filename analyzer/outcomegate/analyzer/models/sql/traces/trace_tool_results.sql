-- Grain: one row per tool result in a model's input that denies a call, or belongs to a call that this trace did not request.
-- skip_unless: from normalized_records where tool_results is not null
-- empty_columns: record_seq bigint, trace_hash ubigint, segment_key ubigint, tool_call_id varchar, denied boolean
with results as (
    select min(record_seq) as record_seq, trace_hash, segment_key, result.id as tool_call_id, bool_or(result.content is not null) as denied
    from (select record_seq, trace_hash, segment_key, unnest(tool_results) as result from records_with_ancestry where tool_results is not null)
    where result.id is not null
    group by all
)
select results.*
from results
left join (select distinct trace_hash, tool_call_id, true as was_requested from tool_requests) using (trace_hash, tool_call_id)
where denied or was_requested is null
