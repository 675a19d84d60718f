-- Grain: one row per trial and model whose input could have been cached at a lower rate, where no call of the trial has a cache
-- count. Providers cache no prompt under 1,024 tokens.
-- skip_unless: select 1 from trace_model_calls group by segment_key having not bool_or(has_cache_counts) and max(input_tokens) >= 1024
-- empty_columns: trial_hash ubigint
select trial_hash, unnest(arg_min(struct_pack(trace_id, span_id), (start_ns, span_id))), 'missing_cache_counts' as kind, model as value
from priced_calls
anti join (from model_calls join segment_trials using (segment_key) where has_cache_counts) using (trial_hash)
where cache_read_rate < input_rate and input_tokens >= 1024
group by trial_hash, model
