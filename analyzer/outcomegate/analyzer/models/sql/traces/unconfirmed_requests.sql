-- Grain: one row per model call that requested a tool without naming it, and whose next call in the trace is no tool call.
-- materialized
-- skip_unless: from trace_model_calls where requests_tool and not has_named_requests
-- empty_columns: record_seq bigint, trace_hash ubigint
select record_seq, trace_hash
from (
    select record_seq, trace_hash, start_ns, false as is_tool, requests_tool and not has_named_requests as is_anonymous from trace_model_calls
    union all
    select null, trace_hash, start_ns, true, false from tool_executions
)
qualify is_anonymous and not lead(is_tool, 1, false) over (partition by trace_hash order by start_ns, is_tool)
