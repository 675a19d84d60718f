-- Grain: one row per trial and call id that a denial record or a tool result denies.
-- skip_unless: select 1 from trace_tool_calls where record_kind = 'denial' union all select 1 from trace_tool_results where denied
-- empty_columns: trial_hash ubigint, tool_call_id varchar, denied_tool varchar, denied_ns bigint, is_denied boolean
select trial_hash, tool_call_id, min(tool) as denied_tool, min(start_ns) as denied_ns, true as is_denied
from (
    select segment_key, tool_call_id, tool, start_ns from trace_tool_calls where record_kind = 'denial'
    union all
    select segment_key, tool_call_id, null, null from trace_tool_results where denied
)
join segment_trials using (segment_key)
group by trial_hash, tool_call_id
