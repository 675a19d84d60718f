-- Grain: one row per tool call that has the name of the agent that runs inside it.
-- skip_unless: from (from ancestry where tool_seq is not null) semi join (from normalized_records where role = 'agent') using (trace_hash, parent_span_id)
-- empty_columns: call_seq bigint
select distinct coalesce(call_seq, record_seq) as call_seq
from (select tool_seq as record_seq, agent_name from records_with_ancestry where role = 'agent')
join (select record_seq, tool from normalized_records where role = 'tool') using (record_seq)
left join duplicate_tool_records using (record_seq)
where normalize_name(tool) = normalize_name(agent_name)
