-- Grain: one row per span or log record, with its position in the span tree and its segment.
select
    record.* replace (
        coalesce(resolve_start(start_ns, parent_start_ns), start_ns) as start_ns,
        if(coalesce(resolve_start(record.start_ns, parent_start_ns) = record.start_ns, true), end_ns, parent_start_ns) as end_ns,
        is_root or coalesce(starts_trial, false) as is_root
    ),
    coalesce(split_segment_key, trace_hash) as segment_key,
    split_trial_id,
    coalesce(agent_seq, tool_seq) is not null and has_foreign_owner is not true as is_delegated,
    coalesce(depth, 0) as depth,
    agent_seq,
    total_seq,
    usage_seq,
    model_seq,
    first_model_seq,
    tool_seq,
    enclosing_tool_seq
from normalized_records as record
left join ancestry using (trace_hash, parent_span_id)
left join split_records using (record_seq)
