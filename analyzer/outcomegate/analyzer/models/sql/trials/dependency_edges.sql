-- Grain: one row per pair of vertices that must be recomputed together. A vertex is the hash of a trace id, a trial id, an evidence
-- record without either (see `evidence_key`) or a correlation key. There may be too many edges, but never too few.
-- It also runs on partitions, so all that it knows of other traces and other evidence must come from `correlation_keys`.
select trace_hash as source_vertex, text_key(segment_trial_id) as target_vertex from named_segments where segment_trial_id <> trace_id
union all
select evidence_key(trial_id, trace_id, seq), text_key(coalesce(trace_id, lower(trial_id)))
from evidence_rows
where trial_id is not null and (trace_id is not null or length(trial_id) = 32)
union all
select evidence_key(trial_id, trace_id, seq), hash(unnest(list_distinct([span_id, tool_call_id, idempotency_key])))
from evidence_rows
where trial_id is null and trace_id is null
union all
select * from shared_key_edges
