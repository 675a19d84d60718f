-- Grain: one row per model call that its trace records more than once.
-- skip_unless: from duplicate_model_records
-- empty_columns: record_seq bigint
with call_records as (
    select
        * exclude (reported_usd, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cache_write_1h_tokens, reasoning_tokens),
        -- A wrapper whose count differs from the call's describes more than that call, so only its names are used.
        case when has_other_usage is null then columns('_tokens$|^reported_usd$') end as '\0'
    from model_records
    join (select record_seq, original_seq from duplicate_model_records) using (record_seq)
    left join (select distinct record_seq, true as has_other_usage from duplicate_model_records where not has_same_usage) using (record_seq)
)
from merge_model_calls('call_records')
