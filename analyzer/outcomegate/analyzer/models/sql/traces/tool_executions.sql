-- Grain: one row per tool call that a span or log record shows, counted once within its trace.
-- materialized
select
    call.record_seq,
    trace_hash,
    segment_key,
    if(is_log, parent_span_id, span_id) as span_id,
    other_span_ids,
    agent_seq,
    origin_id,
    dialect,
    start_ns,
    end_ns,
    tool,
    coalesce(call.tool_call_id, merged.tool_call_id) as tool_call_id,
    coalesce(call.arguments, merged.arguments) as arguments,
    coalesce(call.idempotency_key, merged.idempotency_key) as idempotency_key,
    case
        when call.denied or merged.denied then 'denied'
        when call.failed or merged.failed then 'error'
        else 'ok'
    end as status,
    call.timed_out or coalesce(merged.timed_out, false) as timed_out,
    if(awaits_approval or interrupted, 'approval', 'run') as record_kind,
    hands_off or sub_agent_calls.call_seq is not null as is_framework_internal
from records_with_ancestry as call
anti join duplicate_tool_records using (record_seq)
left join merged_tool_fields as merged on merged.call_seq = call.record_seq
left join sub_agent_calls on sub_agent_calls.call_seq = call.record_seq
where role = 'tool'
