-- Grain: one row per trace and each of the `correlation_keys` that it has.
-- skip_unless: from correlation_keys
-- empty_columns: source_vertex ubigint, target_vertex ubigint
select trace_hash as source_vertex, key_hash as target_vertex
from (
    select trace_hash, hash(conversation_id) as key_hash from segments where exists (from correlation_keys where kind = 'conversation')
    union all
    select trace_hash, hash(tool_call_id) from trace_tool_calls where exists (from correlation_keys where kind = 'call')
    union all
    select trace_hash, hash(tool_call_id) from trace_tool_results
    union all
    select trace_hash, hash(idempotency_key)
    from trace_tool_calls
    where idempotency_key is not null and exists (from correlation_keys where kind = 'key')
    union all
    select trace_hash, hash(hex_id(unnest(list_append(other_span_ids, span_id))))
    from trace_tool_calls
    where exists (from correlation_keys where kind = 'span')
    union all
    select trace_hash, hash(response_id) from trace_scores
    union all
    select trace_hash, hash(response_id) from trace_model_calls where exists (from correlation_keys where kind = 'response')
    union all
    select trace_hash, hash(resource_id, input_tokens, unnest(list_minutes(start_ns, end_ns)))
    from trace_model_calls
    where resource_id in (select key_hash from correlation_keys where kind = 'resource')
)
semi join correlation_keys using (key_hash)
