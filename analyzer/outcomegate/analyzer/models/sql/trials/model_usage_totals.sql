-- Grain: one row per trial and model.
-- materialized
select
    trial_hash,
    provider,
    model,
    count(*) as calls,
    count(*) - count(cost_usd) as unpriced_calls,
    count_if(cost_source <> 'free' and (input_tokens is null or output_tokens is null))::bigint as calls_without_usage,
    count_if(cost_source = 'free')::bigint as failed_calls,
    sum(columns('^(input|output|cache_read|cache_write|reasoning)_tokens$'))::bigint as '\0',
    exact_sum(cost_usd) as cost_usd
from priced_calls
group by trial_hash, provider, model
