-- Grain: one row per (kind, key_hash). Traces and evidence that share a key are recomputed together. The kind `resource` marks
-- a resource that has an orphan model call.
-- Each row follows from one trace or one evidence record, so the keys of a store are the union of those of its partitions.
select distinct * from (
    select 'conversation' as kind, hash(conversation_id) as key_hash from paused_segments
    union all
    select 'call', hash(tool_call_id) from resumptions
    union all
    select 'response', hash(response_id) from trace_scores where not has_trace
    union all
    select unnest(['span', 'call', 'key']), hash(unnest([span_id, tool_call_id, idempotency_key]))
    from evidence_rows
    where trial_id is null and trace_id is null
    union all
    select 'resource', resource_id from trace_model_calls where is_orphan
    union all
    select 'minute', hash(resource_id, input_tokens, unnest(list_minutes(start_ns, end_ns))) from trace_model_calls where is_orphan
)
where key_hash <> hash(null::varchar)
