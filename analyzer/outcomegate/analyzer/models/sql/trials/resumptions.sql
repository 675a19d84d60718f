-- Grain: one row per tool call that a segment executes or denies (`is_action`), or has the result of, before its own model
-- has requested anything.
-- materialized
select segment_key, tool_call_id, true as is_action
from trace_tool_calls as call
join segments using (segment_key)
where tool_call_id is not null and (record_kind = 'denial' or (record_kind = 'run' and call.start_ns < first_call_ns))
union all
select segment_key, tool_call_id, false from trace_tool_results
