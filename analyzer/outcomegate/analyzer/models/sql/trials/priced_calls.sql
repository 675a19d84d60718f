-- Grain: one row per model call, with its trial and its cost. The cost is null, never 0, where it is unknown.
with rated as (
    select
        call.*,
        rates.source as rate_source,
        rates.entry,
        rates.input as input_rate,
        rates.output as output_rate,
        rates.cache_read as cache_read_rate,
        rates.cache_write as cache_write_rate,
        least(coalesce(cache_read_tokens, 0), input_tokens) as read_count,
        least(coalesce(cache_write_tokens, 0), input_tokens - read_count) as write_count,
        least(coalesce(cache_write_1h_tokens, 0), write_count) as write_1h_count,
        (
            (input_tokens - read_count - write_count) * rates.input
            + read_count * rates.cache_read
            + (write_count - write_1h_count) * rates.cache_write
            + write_1h_count * rates.cache_write_1h
            + (output_tokens - least(coalesce(reasoning_tokens, 0), output_tokens)) * rates.output
            + least(coalesce(reasoning_tokens, 0), output_tokens) * rates.reasoning
        ) / 1e6 + rates.per_call as rated_usd
    from model_calls as call
    left join rates
        on rates.price_key = call.price_key
        and call.start_ns >= rates.from_ns and call.start_ns < rates.until_ns
        and call.start_ns // 1000000000 % 86400 >= rates.from_second and call.start_ns // 1000000000 % 86400 < rates.until_second
        and call.input_tokens > rates.above_tokens and call.input_tokens <= rates.up_to_tokens
)
select
    rated.* exclude (rate_source, entry, read_count, write_count, write_1h_count, rated_usd, input_rate, output_rate, cache_read_rate, cache_write_rate),
    trace_id,
    trial_id,
    trial_hash,
    coalesce(response_model, request_model) as model,
    case
        when rate_source = 'policy' and rated_usd is not null then 'policy'
        when reported_usd is not null then 'reported'
        when rated_usd is not null then 'catalogue'
        when failed and not timed_out and input_tokens is null and output_tokens is null then 'free'
        else 'unpriced'
    end as cost_source,
    case cost_source when 'reported' then reported_usd when 'free' then 0 else rated_usd end as cost_usd,
    cost_source in ('policy', 'catalogue') as is_rated,
    case when is_rated then entry end as price_entry,
    case when is_rated then columns('_rate$') end as '\0'
from rated
join segment_trials using (segment_key)
