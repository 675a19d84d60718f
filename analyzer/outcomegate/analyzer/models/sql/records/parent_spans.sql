-- Grain: one row per span that has a child.
-- materialized
select record_seq, trace_hash, span_id, parent_span_id, role, has_usage, start_ns
from normalized_records as span
semi join (select distinct trace_hash, parent_span_id as span_id from normalized_records) using (trace_hash, span_id)
