-- Grain: one row per model call, counted once over all traces.
select *, price_key(provider, request_model, response_model, service_tier) as price_key
from (from trace_model_calls anti join cross_trace_duplicates using (record_seq) union all by name from cross_trace_merged_calls)
