-- Grain: one row per model call that is unpriced for lack of token counts.
-- skip_unless: from model_usage_totals where calls_without_usage > 0
-- empty_columns: trial_hash ubigint
select trial_hash, trace_id, span_id, 'missing_usage' as kind,
    case when timed_out then 'it timed out or was cancelled' when failed then 'it failed after it had begun' else 'none were recorded' end as value
from priced_calls
where cost_source = 'unpriced' and (input_tokens is null or output_tokens is null)
