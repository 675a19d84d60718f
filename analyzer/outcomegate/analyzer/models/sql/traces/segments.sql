-- Grain: one row per segment, which is the records of one trace that belong to one trial: nearly always the whole trace.
with ordered as (
    select *,
        -- A sort key that is least for the outermost record.
        build_sort_key((is_log::bigint << 31) + ((not is_root)::bigint << 30) + depth, start_ns, span_id) as outermost_first,
        role = 'agent' and not is_delegated and not is_log as is_outer_agent,
        -- An annotation, such as a grade, may be written long after the work.
        not (is_log and role in ('other', 'ignored')) and is_plausible_time(start_ns) as is_timed
    from records_with_ancestry
),
totals as (
    select
        segment_key,
        any_value(trace_hash) as trace_hash,
        any_value(trace_id) as trace_id,
        any_value(split_trial_id) as split_trial_id,
        min(record_seq) as min_seq,
        max(record_seq) as max_seq,
        arg_min(origin_id, outermost_first) as origin_id,
        arg_min(columns('^(conversation_id|task_id|test_case|variant|agent_version|span_version)$'), outermost_first),
        arg_min_null(columns('^span_(service|environment)$'), outermost_first),
        coalesce(min(case when is_timed then start_ns end), min(start_ns)) as start_ns,
        coalesce(max(case when is_timed then end_ns end), max(end_ns)) as end_ns,
        count(*) as record_count,
        count(span_id) as spans,
        bool_or(has_outcomegate_attribute) as has_outcomegate_attribute,
        bool_or(role not in ('other', 'ignored')) as is_genai,
        sum((role = 'request' and not failed)::integer)::bigint as provider_requests,
        max(encode_completion(completion, end_ns)) as completion_code,
        arg_max(columns('^wait_(owner|deadline)$'), end_ns),
        max(case when is_outer_agent then end_ns::hugeint * 2 + failed::integer end) % 2 = 1 as agent_failed,
        bool_or(case when is_root then failed end) as root_failed,
        min(case when is_outer_agent then start_ns end) as agent_start_ns,
        min(case when role in ('model', 'tool') and agent_seq is null and not is_log then start_ns end) as agentless_call_ns,
        max(case when interrupted or awaits_approval then end_ns end) as interrupt_end_ns,
        min(case when role = 'model' then start_ns end) as first_call_ns,
        max(case when role = 'model' then start_ns end) as last_call_ns,
        max(case when role in ('agent', 'tool') then start_ns end) as last_action_ns,
        bool_or(interrupted) as is_interrupted
    from ordered
    group by segment_key
)
select
    segment_key,
    trace_hash,
    trace_id,
    coalesce(split_trial_id, trace_trial_ids.trial_id) as explicit_trial_id,
    min_seq,
    max_seq,
    record_count,
    spans,
    coalesce(span_service, service) as service,
    coalesce(span_environment, environment) as environment,
    revision,
    columns('^(conversation_id|task_id|test_case|variant|agent_version|span_version|service_version|wait_owner|wait_deadline)$'),
    callers,
    start_ns,
    end_ns,
    first_call_ns,
    last_call_ns,
    has_outcomegate_attribute,
    is_genai or has_unread_call is not null as is_genai,
    agent_start_ns is not null as has_agent,
    last_action_ns is not null as has_agent_or_tool,
    provider_requests,
    decode_completion(completion_code) as reported_completion,
    (completion_code // 4)::bigint as completion_ns,
    case
        -- Unless the same trace shows that the run was resumed.
        when interrupt_end_ns is not null
            and not coalesce(last_call_ns > interrupt_end_ns and (last_action_ns > interrupt_end_ns or not is_interrupted), false)
            then 'waiting'
        -- A call that started earlier, under a span that has not arrived, shows this agent to be a sub-agent.
        when agent_failed is not null and (root_failed is not null or coalesce(agentless_call_ns >= agent_start_ns, true))
            then if(agent_failed, 'abandoned', 'declared')
        when root_failed is not null then if(root_failed, 'abandoned', 'declared')
        when spans = 0 then 'idle'
        else 'open'
    end as inferred_completion,
    skills
from totals
join resource_scopes using (origin_id)
left join trace_trial_ids using (trace_hash)
left join segment_callers using (segment_key)
left join segment_skills using (segment_key)
left join (select distinct segment_key, true as has_unread_call from trace_gaps where kind in ('unread_usage', 'unread_tool')) using (segment_key)
