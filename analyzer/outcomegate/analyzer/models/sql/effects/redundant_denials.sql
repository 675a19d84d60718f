-- Grain: one row per trial and call id that has both a denial record and a call, which the denial then marks.
-- skip_unless: from trace_tool_calls where record_kind = 'denial'
-- empty_columns: trial_hash ubigint, tool_call_id varchar, record_kind varchar
select trial_hash, tool_call_id, 'denial' as record_kind
from segment_tool_calls
where tool_call_id in (select tool_call_id from trace_tool_calls where record_kind = 'denial')
group by trial_hash, tool_call_id
having bool_or(segment_tool_calls.record_kind <> 'denial')
