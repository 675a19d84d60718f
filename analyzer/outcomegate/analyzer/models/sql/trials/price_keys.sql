-- Grain: one row per provider, model and service tier that a call needs a price for.
select price_key(provider, request_model, response_model, service_tier) as price_key
from (
    select distinct provider, request_model, response_model, service_tier
    from (from trace_model_calls union all by name from cross_trace_merged_calls)
)
