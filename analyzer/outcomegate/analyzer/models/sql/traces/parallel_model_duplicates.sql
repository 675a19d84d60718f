-- Grain: one row per model record that another instrumentation records too, neither inside the other, with the original.
-- materialized
-- skip_unless: select trace_hash from normalized_records where role = 'model' or has_usage group by all having min(source) <> max(source)
-- empty_columns: record_seq bigint, original_seq bigint
with candidates as materialized (
    select record_seq, span_id, start_ns, end_ns, source, merge_priority as precedence, segment_key, resource_id, response_id,
        coalesce(response_model, request_model) as model, input_tokens, output_tokens
    from model_records
    where exclusion_reason is null
    qualify min(source) over (partition by trace_hash) <> max(source) over (partition by trace_hash)
),
keyed_by_response_id as (
    select *, hash(segment_key, text_key(response_id)) as match_key, 0 as hint from candidates where response_id is not null
),
by_response_id as materialized (from match_duplicates('keyed_by_response_id')),
keyed_by_usage as (
    select *, hash(segment_key, resource_id, text_key(model_family(model)), input_tokens) as match_key, output_tokens as hint
    from candidates
    where record_seq not in (select record_seq from by_response_id where record_seq <> original_seq)
),
by_usage as materialized (from match_duplicates('keyed_by_usage'))
select by_response_id.record_seq, coalesce(by_usage.original_seq, by_response_id.original_seq) as original_seq
from by_response_id
left join by_usage on by_usage.record_seq = by_response_id.original_seq
union
select record_seq, original_seq from by_usage
