-- Grain: one row per span or log record, with the fields of its dialect in common terms: input tokens include the
-- cache's, and output tokens include reasoning.
-- materialized
with with_totals as (
    select *,
        greatest(cache_write_tokens, coalesce(cache_write_5m_tokens, 0) + coalesce(cache_write_1h_tokens, 0)) as written_tokens,
        coalesce(cache_read_tokens, 0) + written_tokens as cached_tokens,
        coalesce(reasoning_tokens, 0) as thinking_tokens,
        input_tokens + if(
            input_omits_cache or cached_tokens > input_tokens or total_tokens = input_tokens + cached_tokens + output_tokens, cached_tokens, 0
        ) as total_input,
        if(operation = 'embeddings', coalesce(output_tokens, 0), output_tokens) + case
            when output_repeats_reasoning and output_tokens >= 2 * thinking_tokens then -thinking_tokens
            when output_omits_reasoning or thinking_tokens > output_tokens then thinking_tokens
            when total_tokens = input_tokens + output_tokens + thinking_tokens and cached_tokens <> thinking_tokens then thinking_tokens
            else 0
        end as total_output,
        coalesce(role, '') not in ('tool', 'ignored') as may_have_usage
    from extracted_fields
),
with_flags as (
    select *,
        may_have_usage and coalesce(total_input > 0 or total_output > 0, false) as has_tokens,
        -- The second flag marks a parent in another process, which may never be exported.
        not is_log and (parent_span_id is null or (flags & 512 > 0 and role is null)) as is_root,
        status_code = 2 or error is not null as has_error
    from with_totals
),
with_role as (
    select *,
        case
            when role is not null then role
            when operation is null and (has_tokens or request_model is not null) then 'model'
            when operation is null and not is_log and tool is not null and tool_call_id is not null then 'tool'
            when operation is not null then 'step'
            else 'other'
        end as record_role
    from with_flags
),
with_gap_signs as (
    select * replace (case when record_role <> 'ignored' and len(unread_usage) > 0 then unread_usage end as unread_usage),
        case when record_role in ('other', 'step') and not is_log then find_tool_key(attributes, name) end as unread_tool_key,
        case when record_role = 'other' then coalesce(find_payload_usage_key(attributes), find_payload_usage_key(events)) end as payload_usage_key
    from with_role
)
select
    seq as record_seq,
    is_log,
    trace_id,
    text_key(trace_id) as trace_hash,
    span_id,
    parent_span_id,
    is_root,
    origin_id,
    resource_id,
    if(is_log, hash(scope_key, text_key(name)), scope_key) as source,
    start_ns - if(is_log, least(coalesce(elapsed_ms, 0), 1e9) * 1e6, 0)::bigint as start_ns,
    end_ns,
    record_role as role,
    has_error and not interrupted as failed,
    case when has_error then is_timeout(concat_ws(' ', error, exception, status_message)) else false end as timed_out,
    interrupted,
    if(trial_id is not null, 0, trial_key.rank) as trial_rank,
    coalesce(trial_id, trial_key.id) as declared_trial_id,
    -- A variant on the resource describes the whole process, and makes no trial of a health check.
    coalesce(trial_id, task_id, completion) is not null or has_outcomegate_key as has_outcomegate_attribute,
    conversation_id,
    task_id,
    test_case,
    variant,
    agent_version,
    -- Resource attributes, where a root or an agent span carries them instead.
    case when is_root or role = 'agent' then span_service end as span_service,
    case when is_root or role = 'agent' then span_version end as span_version,
    case when is_root or role = 'agent' then span_environment end as span_environment,
    case when lower(completion) in ('declared', 'waiting', 'abandoned') then lower(completion) end as completion,
    wait_owner,
    if(
        regexp_matches(wait_deadline, ':\d\d(\.\d+)? ?([-+]\d|[A-Za-z])'),
        timezone('UTC', try_cast(upper(wait_deadline) as timestamptz)),
        try_cast(wait_deadline as timestamp)
    ) as wait_deadline,
    skill,
    case when role = 'agent' then coalesce(agent_name, name) end as agent_name,
    case when may_have_usage then operation end as operation,
    nullif(provider, 'unknown') as provider,
    request_model,
    response_model,
    response_id,
    service_tier,
    case when has_tokens then total_input end as input_tokens,
    case when has_tokens then total_output end as output_tokens,
    case when has_tokens then nullif(cache_read_tokens, 0) end as cache_read_tokens,
    case when has_tokens then nullif(written_tokens, 0) end as cache_write_tokens,
    case when has_tokens then nullif(cache_write_1h_tokens, 0) end as cache_write_1h_tokens,
    case when has_tokens then nullif(reasoning_tokens, 0) end as reasoning_tokens,
    case when may_have_usage then nullif(reported_usd, 0) end as reported_usd,
    has_tokens or (may_have_usage and coalesce(reported_usd > 0, false)) as has_usage,
    authoritative,
    requests_tool or coalesce(has_truncated_request, false) as requests_tool,
    requests,
    answers as tool_results,
    decisions,
    evaluations,
    dialect,
    case when role = 'tool' then coalesce(tool, name) else tool end as tool,
    tool_call_id,
    arguments,
    idempotency_key,
    denied,
    role = 'tool' and awaits_approval and (status_code <> 2 or interrupted) as awaits_approval,
    hands_off,
    flags,
    case when has_tokens then coalesce(with_gap_signs.cache_read_tokens, with_gap_signs.cache_write_tokens) is not null end as has_cache_counts,
    is_cumulative,
    unread_usage,
    unread_tool_key,
    payload_usage_key,
    truncated_key,
    truncated_usage_key,
    nullif(dropped_count, 0) as dropped_count,
    case when dropped_count > 0 then has_genai_attributes(attributes) end as has_genai_attributes,
    nullif(rtrim(regexp_extract(trace_state, '(?:^|,)\s*ot=(?:[^,]*;)?th:([0-9a-f]{1,14})', 1), '0'), '') as sampling_threshold,
    record_role <> 'ignored' and (
        dropped_count > 0 or unread_usage is not null or coalesce(unread_tool_key, truncated_key, truncated_usage_key) is not null
        or (record_role = 'step' and request_model is not null and not has_tokens)
    ) as has_gap_sign
from with_gap_signs
