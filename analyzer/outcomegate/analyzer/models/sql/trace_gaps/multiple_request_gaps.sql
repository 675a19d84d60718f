-- Grain: one row per model call inside which a tool ran although the call's response requested none, so that its span covers
-- several requests.
-- skip_unless: from (from ancestry where model_seq is not null) semi join (from normalized_records where role = 'tool') using (trace_hash, parent_span_id)
-- empty_columns: record_seq bigint
select record_seq, 'multiple_requests' as kind
from trace_model_calls
where record_seq in (select model_seq from records_with_ancestry where role = 'tool') and not requests_tool and not has_named_requests
