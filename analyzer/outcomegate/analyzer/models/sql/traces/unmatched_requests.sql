-- Grain: one row per request that no tool call of its trace executed. A request for a transfer to an agent that ran is a hand-off.
-- skip_unless: from tool_requests
-- empty_columns: record_seq bigint
select *, end_ns as start_ns, 'request' as record_kind
from tool_requests
anti join matched_requests using (record_seq, position)
left join (
    select distinct trace_hash, 'transfer_to_' || regexp_replace(lower(agent_name), '[^a-z0-9_]', '_', 'g') as tool, true as is_framework_internal
    from normalized_records
    where role = 'agent'
) using (trace_hash, tool)
