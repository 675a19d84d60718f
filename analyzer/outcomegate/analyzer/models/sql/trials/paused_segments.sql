-- Grain: one row per segment that waits, or whose agent stopped with a request pending.
-- materialized
-- skip_unless: select 1 from segments where 'waiting' in (reported_completion, inferred_completion)
--     union all select 1 from trace_tool_calls where record_kind = 'request'
-- empty_columns: segment_key ubigint, conversation_id varchar
select segment_key, conversation_id from segments where coalesce(reported_completion, inferred_completion) = 'waiting'
union all
select distinct segment_key, conversation_id
from (from trace_tool_calls where record_kind = 'request' and not is_framework_internal) as call
join segments using (segment_key)
where reported_completion is null and inferred_completion = 'declared' and has_agent and call.start_ns >= last_call_ns
