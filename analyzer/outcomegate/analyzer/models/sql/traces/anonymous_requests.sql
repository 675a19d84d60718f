-- Grain: one row per model call that requested a tool without naming it, and after which no tool ran before its agent's
-- next model call.
-- skip_unless: from unconfirmed_requests
-- empty_columns: record_seq bigint
with calls as (
    select record_seq, trace_hash, segment_key, span_id, start_ns, end_ns,
        lead(end_ns) over (partition by trace_hash, agent_seq order by start_ns, end_ns, span_id) as next_end_ns
    from trace_model_calls
    semi join unconfirmed_requests using (trace_hash)
)
select record_seq, call.trace_hash, segment_key, span_id, origin_id, dialect, end_ns as start_ns, end_ns, 0 as position, 'request' as record_kind
from (from calls semi join unconfirmed_requests using (record_seq)) as call
asof left join (select trace_hash, start_ns from tool_executions semi join unconfirmed_requests using (trace_hash)) as execution
    on execution.trace_hash = call.trace_hash and execution.start_ns >= call.start_ns
join (select record_seq, origin_id, dialect from normalized_records) using (record_seq)
where execution.start_ns is null or (execution.start_ns >= next_end_ns and execution.start_ns > end_ns)
