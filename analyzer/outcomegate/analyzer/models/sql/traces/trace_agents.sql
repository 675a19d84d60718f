-- Grain: one row per invocation of an agent or a workflow.
select record_seq, trace_hash, segment_key, span_id, agent_name, start_ns, end_ns, failed
from records_with_ancestry
where role = 'agent'
