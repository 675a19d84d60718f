-- Grain: one row per segment that contains nothing but duplicates of other traces' model calls.
-- materialized
-- skip_unless: from cross_trace_duplicates
-- empty_columns: segment_key ubigint, trace_hash ubigint
with duplicate_counts as (
    select segment_key, count(*) as call_count from cross_trace_duplicates where record_seq <> original_seq group by all
),
call_counts as (
    select segment_key, count(*) as call_count from trace_model_calls semi join duplicate_counts using (segment_key) group by all
)
select segment_key, trace_hash
from duplicate_counts
join call_counts using (segment_key, call_count)
join segments using (segment_key)
where not has_agent_or_tool and reported_completion is null
