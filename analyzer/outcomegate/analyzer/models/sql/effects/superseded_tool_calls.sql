-- Grain: one row per request, approval span or denial and the later call that represents it. `execution_seq` is that call, if
-- it inherits the id and the arguments.
-- materialized
-- skip_unless: from trace_tool_calls where record_kind <> 'run'
-- empty_columns: record_seq bigint, position bigint, execution_seq bigint, tool_call_id varchar, arguments varchar,
--     arguments_digest ubigint, idempotency_key varchar
with all_calls as not materialized (from segment_tool_calls),
calls as materialized (
    select record_seq, position, trial_hash, trace_hash, span_id, start_ns, end_ns, record_kind, was_requested,
        tool, tool_call_id, arguments, arguments_digest, idempotency_key
    from all_calls
    where trial_hash in (select trial_hash from all_calls where record_kind <> 'run')
),
pending as not materialized (from calls where record_kind in ('request', 'approval')),
-- A call that nothing in its own trace requested may be the one that an earlier request was waiting for.
executions as not materialized (from calls where (record_kind = 'run' and not was_requested) or record_kind = 'denial')
select pending.record_seq, pending.position, execution.record_seq as execution_seq,
    pending.tool_call_id, pending.arguments, pending.arguments_digest, pending.idempotency_key
from pending
join (from calls where record_kind = 'run') as execution using (trial_hash, tool_call_id)
where is_same_tool(pending.tool, execution.tool) and execution.end_ns >= pending.start_ns
    and (pending.record_kind = 'approval' or not execution.was_requested)
union all
select pending.record_seq, pending.position, execution.record_seq,
    pending.tool_call_id, pending.arguments, pending.arguments_digest, pending.idempotency_key
from pending
asof join (from executions where record_kind = 'run') as execution
    on execution.trial_hash = pending.trial_hash and execution.tool = pending.tool and pending.start_ns < execution.start_ns
where (pending.tool_call_id is null or execution.tool_call_id is null)
    and coalesce(pending.arguments_digest = execution.arguments_digest or is_bare_value_of(execution.arguments, pending.arguments), true)
    and (pending.record_kind = 'approval' or pending.trace_hash <> execution.trace_hash)
qualify row_number() over (partition by execution.record_seq order by pending.start_ns desc, pending.position) = 1
union all
select pending.record_seq, pending.position, null, null, null, null, null
from (from pending where tool is null) as pending
asof join executions as execution on execution.trial_hash = pending.trial_hash and pending.start_ns < execution.start_ns
where execution.trace_hash <> pending.trace_hash or execution.record_kind = 'denial'
qualify row_number() over (partition by execution.record_seq order by pending.start_ns desc) = 1
