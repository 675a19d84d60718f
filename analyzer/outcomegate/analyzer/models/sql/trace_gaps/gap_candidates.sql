-- Grain: one row per record that has a sign of a gap, with whether a model call or a tool call runs inside it.
-- materialized
-- skip_unless: from normalized_records where has_gap_sign
-- empty_columns: record_seq bigint
with candidates as materialized (from records_with_ancestry where has_gap_sign),
calls as materialized (
    select segment_key, start_ns, end_ns, depth, role
    from records_with_ancestry
    semi join candidates using (trace_hash)
    where role = 'tool' or (role = 'model' and has_usage)
)
select
    candidates.*,
    coalesce(model.end_ns <= candidates.end_ns and model.depth > candidates.depth, false) as contains_model_call,
    coalesce(tool.end_ns <= candidates.end_ns and tool.depth > candidates.depth, false) as contains_tool_call
from candidates
asof left join (from calls where role = 'model') as model on model.segment_key = candidates.segment_key and model.start_ns >= candidates.start_ns
asof left join (from calls where role = 'tool') as tool on tool.segment_key = candidates.segment_key and tool.start_ns >= candidates.start_ns
