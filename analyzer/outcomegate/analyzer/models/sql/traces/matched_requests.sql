-- Grain: one row per request and the tool call that executed it: by id, or else in order among the calls of that tool.
-- Some models give every call the same id, and a framework may execute one request twice.
-- materialized
-- skip_unless: from tool_requests
-- empty_columns: record_seq bigint, position bigint, execution_seq bigint
with requests_with_id as materialized (
    select record_seq, position, trace_hash, tool_call_id, tool,
        row_number() over (same_id order by end_ns, span_id, position) as ordinal,
        count(*) over same_id as request_count
    from tool_requests
    where tool_call_id is not null
    window same_id as (partition by trace_hash, tool_call_id, tool)
),
executions_with_id as (
    select execution.record_seq as execution_seq, trace_hash, tool_call_id, request.tool, least(execution.ordinal, request_count) as ordinal
    from (select distinct trace_hash, tool_call_id, tool, request_count from requests_with_id) as request
    join (
        select record_seq, trace_hash, tool_call_id, tool,
            row_number() over (partition by trace_hash, tool_call_id, tool order by start_ns, span_id) as ordinal
        from tool_executions
        semi join requests_with_id using (trace_hash, tool_call_id)
    ) as execution using (trace_hash, tool_call_id)
    where is_same_tool(request.tool, execution.tool)
),
by_id as materialized (
    select record_seq, position, execution_seq
    from requests_with_id as request
    join executions_with_id as execution
        on request.trace_hash = execution.trace_hash and request.tool_call_id = execution.tool_call_id
        and request.tool is not distinct from execution.tool and request.ordinal = execution.ordinal
),
remaining_requests as materialized (
    select record_seq, position, segment_key, tool, tool_call_id,
        row_number() over (partition by segment_key, tool order by end_ns, span_id, position) as ordinal
    from tool_requests
    anti join by_id using (record_seq, position)
),
remaining_executions as (
    select record_seq, segment_key, tool, tool_call_id, row_number() over (partition by segment_key, tool order by start_ns, span_id) as ordinal
    from tool_executions
    semi join remaining_requests using (segment_key, tool)
    where record_seq not in (select execution_seq from by_id)
)
select * from by_id
union all
select request.record_seq, request.position, execution.record_seq
from remaining_requests as request
join remaining_executions as execution using (segment_key, tool, ordinal)
where request.tool_call_id is null or execution.tool_call_id is null
