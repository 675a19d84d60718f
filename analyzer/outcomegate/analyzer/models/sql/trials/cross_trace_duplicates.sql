-- Grain: one row per record of a model call that several traces contain, with the original.
-- Only an orphan, which is a root span or a log record without a trace, can duplicate another trace's call.
-- materialized
-- skip_unless: from trace_model_calls where is_orphan
-- empty_columns: record_seq bigint, original_seq bigint, trace_hash ubigint, segment_key ubigint, original_segment_key ubigint
with keyed as materialized (
    select record_seq, trace_hash, segment_key, span_id, start_ns, end_ns, source, is_orphan, merge_priority, output_tokens,
        hash(resource_id, text_key(model_family(coalesce(response_model, request_model))), input_tokens) as match_key
    from trace_model_calls
    where resource_id in (select resource_id from trace_model_calls where is_orphan)
),
orphans as materialized (select distinct match_key, source from keyed where is_orphan),
candidates as materialized (
    select * replace (if(is_orphan, source, 0) as source), output_tokens as hint, if(is_orphan, 2000000 - merge_priority, 0) as precedence
    from keyed
    semi join orphans using (match_key)
    where is_orphan or (match_key, source) not in (select (match_key, source) from orphans)
)
select record_seq, original_seq, duplicate.trace_hash, duplicate.segment_key, original.segment_key as original_segment_key
from match_duplicates('candidates')
join candidates as duplicate using (record_seq)
join (select record_seq as original_seq, segment_key from candidates) as original using (original_seq)
join named_segments as duplicate_segment on duplicate_segment.segment_key = duplicate.segment_key
join named_segments as original_segment on original_segment.segment_key = original.segment_key
where duplicate_segment.explicit_trial_id is null or duplicate_segment.segment_trial_id = original_segment.segment_trial_id
