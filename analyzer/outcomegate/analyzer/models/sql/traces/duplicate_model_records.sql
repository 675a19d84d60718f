-- Grain: one row per record of a model call that its trace records more than once, and the original that it is merged into.
-- materialized
-- skip_unless: select 1 from parallel_model_duplicates union all select 1 from model_exclusions where exclusion_reason <> 'total'
-- empty_columns: record_seq bigint, original_seq bigint, has_same_usage boolean
select record_seq, original_seq, bool_or(has_same_usage) as has_same_usage
from (
    select record_seq, original_seq, true as has_same_usage from parallel_model_duplicates
    union all
    select nested.record_seq, coalesce(original_seq, call_seq), has_same_usage
    from nested_model_duplicates as nested
    left join parallel_model_duplicates as parallel on parallel.record_seq = call_seq
)
group by all
