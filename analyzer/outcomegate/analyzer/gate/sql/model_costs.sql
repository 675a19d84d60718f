-- Grain: one row per (row_key, model), the most expensive first.
select
    row_key_of(service, environment, variant) as row_key,
    model,
    sum(columns('^(calls|unpriced_calls|input_tokens|output_tokens)$'))::bigint as '\0',
    exact_sum(cost_usd) as cost_usd
from selected_models
group by service, environment, variant, model
order by cost_usd desc nulls last, model
