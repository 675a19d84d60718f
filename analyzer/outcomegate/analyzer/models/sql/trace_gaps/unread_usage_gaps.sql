-- Grain: one row per usage or cost attribute that no rule reads and that the counted calls do not explain. It is explained if
-- it equals a count of the call that it is on or in, or could be a total of the calls inside its span.
-- skip_unless: from normalized_records where unread_usage is not null
-- empty_columns: record_seq bigint
with entries as (
    select record_seq, segment_key, contains_model_call, if(role = 'model' or has_usage, record_seq, model_seq) as call_record_seq,
        unnest(unread_usage, recursive := true)
    from gap_candidates
),
with_calls as (
    select entries.*, coalesce(original_seq, call_record_seq) as call_seq, is_cost_key(key) as is_cost
    from entries
    left join (select record_seq as call_record_seq, min(original_seq) as original_seq from duplicate_model_records group by all) using (call_record_seq)
),
calls as (
    select record_seq as call_seq, reported_usd, input_tokens, output_tokens,
        coalesce(columns('^(cache_read|cache_write|cache_write_1h|reasoning)_tokens$'), 0) as '\1'
    from trace_model_calls
)
select record_seq, 'unread_usage' as kind, key as attribute
from with_calls
left join calls using (call_seq)
left join (select segment_key, sum(input_tokens + output_tokens) as segment_tokens from trace_model_calls group by all) using (segment_key)
where not coalesce(
    case
        when contains_model_call then is_cost or value <= segment_tokens
        when is_cost then reported_usd is not null
        when not is_separately_billed_key(key) then list_contains([
            input_tokens, output_tokens, input_tokens + output_tokens, reasoning, output_tokens - reasoning,
            cache_read, cache_write, cache_read + cache_write, cache_write_1h, cache_write - cache_write_1h,
            input_tokens - cache_read, input_tokens - cache_read - cache_write, input_tokens - cache_read - cache_write + output_tokens
        ], value)
    end,
    false
)
