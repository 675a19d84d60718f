-- Grain: one row per record that is a model call or carries usage.
select
    record_seq,
    trace_hash,
    segment_key,
    if(is_log, parent_span_id, span_id) as span_id,
    agent_seq,
    model_seq,
    coalesce(first_model_seq, record_seq) as first_model_seq,
    resource_id,
    source,
    if(is_log, contains(trace_id, ':'), parent_span_id is null and role = 'model') as is_orphan,
    -- A log record is written at about the time of the call.
    start_ns - if(is_log and start_ns = end_ns, 1000000000, 0) as start_ns,
    end_ns,
    if(authoritative, -1000000, 0) + if(is_log, 100000, 0) - depth as merge_priority,
    operation,
    provider,
    request_model,
    response_model,
    response_id,
    service_tier,
    columns('_tokens$'),
    reported_usd,
    has_cache_counts,
    requests_tool and role = 'model' as requests_tool,
    requests is not null as has_named_requests,
    failed,
    timed_out,
    role <> 'model' as is_total,
    exclusion_reason,
    included_in_seq
from records_with_ancestry
left join model_exclusions using (record_seq)
where role = 'model' or has_usage
