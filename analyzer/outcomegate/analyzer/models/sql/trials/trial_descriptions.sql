-- Grain: one row per trial, as its spans describe it. Evidence supplies what they omit.
-- materialized
with ordered as (
    select *,
        -- Sort keys that are least for the first trace of gated GenAI work, and greatest for the last trace of GenAI work.
        build_sort_key(2 * (is_ungated or not is_genai)::integer + (not is_genai)::integer, start_ns, trace_hash) as first_key,
        build_sort_key(2 * is_genai::integer + (spans > 0)::integer, start_ns, trace_hash) as last_key
    from deployed_segments
),
from_spans as (
    select
        trial_id,
        arg_min(columns('^(conversation_id|task_id|test_case|variant|agent_version|span_version)$'), first_key),
        arg_min_null(columns('^(service|environment|service_version|revision)$'), first_key),
        coalesce(min(case when is_plausible_time(start_ns) then start_ns end), min(start_ns)) as start_ns,
        coalesce(max(case when (is_genai or spans > 0) and is_plausible_time(end_ns) then end_ns end), max(end_ns)) as end_ns,
        count(real_trace_id(trace_id)) as traces,
        sum(spans)::bigint as spans,
        bool_or(is_genai or has_outcomegate_attribute) as is_trial,
        sum(provider_requests)::bigint as provider_requests,
        arg_min(case when spans > 0 then real_trace_id(trace_id) end, first_key) as first_trace_id,
        max(encode_completion(reported_completion, completion_ns)) as completion_code,
        max(case when is_genai and spans > 0 then start_ns end) as last_work_ns,
        arg_max(inferred_completion, last_key) as inferred_completion,
        arg_max(columns('^wait_(owner|deadline)$'), end_ns),
        max(case when wait_owner is not null or wait_deadline is not null then end_ns end) as wait_ns,
        list_sort(list_distinct(flatten(list(skills) filter (skills is not null)))) as skills
    from ordered
    group by all
),
combined as (
    select *,
        decode_completion(completion_code) as reported_completion,
        struct_pack(variant := coalesce(variant, span_version, service_version, agent_version, evidence_variant, 'default'), service, environment)
            as deployment
    from from_spans
    full join evidence_descriptions using (trial_id)
    left join mixed_trials using (trial_id)
    where is_trial or first_observed_time is not null
)
select
    trial_id,
    text_key(trial_id) as trial_hash,
    coalesce(task_id, test_case, evidence_task_id) as task_id,
    case when mixed_variants is null then deployment.variant end as variant,
    -- If another service mixes its variants, the trial's own row loses the trial too.
    if(
        traces is null or list_contains(list_transform(mixed_variants, lambda entry: [entry.service]), [service]) is not false,
        mixed_variants,
        list_append(mixed_variants, deployment)
    ) as mixed_variants,
    service,
    environment,
    revision,
    conversation_id,
    if(is_plausible_time(start_ns), as_time(start_ns), coalesce(first_observed_time, as_time(start_ns))) as start_time,
    as_time(end_ns) as end_time,
    (end_ns - start_ns) / 1e6 as duration_ms,
    coalesce(traces, 0) as traces,
    coalesce(spans, 0) as spans,
    start_ns is null as is_spanless,
    coalesce(
        -- A wait is over once the agent has started another trace.
        case when reported_completion <> 'waiting' or coalesce(last_work_ns <= completion_code // 4, true) then reported_completion end,
        evidence_completion,
        inferred_completion,
        'declared'
    ) as completion,
    case when coalesce(last_work_ns <= wait_ns, true) then columns('^wait_(owner|deadline)$') end as '\0',
    coalesce(skills, []) as skills,
    provider_requests,
    compute_sampling_ranks(first_trace_id) as sampling_ranks
from combined
