-- Grain: one row per call that the model requested by name.
-- materialized
-- skip_unless: from normalized_records where requests is not null or role = 'tool_request'
-- empty_columns: trace_hash ubigint, tool_call_id varchar
with requested as (
    select record_seq, trace_hash, segment_key, span_id, agent_seq, origin_id, dialect, end_ns,
        unnest(requests) as request, generate_subscripts(requests, 1) as position
    from (
        select record_seq, trace_hash, segment_key, if(is_log, parent_span_id, span_id) as span_id, agent_seq, origin_id, dialect, end_ns,
            if(role = 'model', requests, [struct_pack(id := tool_call_id, name := tool, content := arguments)]) as requests
        from records_with_ancestry
        where (role = 'model' and requests is not null) or role = 'tool_request'
    )
)
-- Duplicate records of a model call repeat its requests. Scripted models also reuse ids from one call to the next.
select distinct on (coalesce(original_seq, record_seq), position, request.name)
    * exclude (request, original_seq), request.id as tool_call_id, request.name as tool, request.content as arguments
from requested
left join (select record_seq, min(original_seq) as original_seq from duplicate_model_records group by all) using (record_seq)
order by request.id is null, request.content is null, end_ns, span_id
