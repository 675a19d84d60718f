-- Grain: one row per trial in `$trial_ids` that has telemetry. `calls` lists its non-denied tool calls in start order.
with trial_calls as (
    select trial_id, list({name: tool, arguments: arguments::varchar} order by start_ns, position, record_seq) as calls
    from tool_calls_with_effect
    where status <> 'denied' and trial_id in (select unnest($trial_ids::varchar[]))
    group by all
)
select
    trial_id,
    service,
    completion = 'open' as is_open,
    epoch_ns(start_time) as start_ns,
    epoch_ns(end_time) as end_ns,
    known_sum(input_tokens, output_tokens)::bigint as tokens,
    cost_usd,
    llm_calls,
    unpriced_calls,
    calls_without_usage,
    skills,
    coalesce(calls, []) as calls
from trials
left join trial_calls using (trial_id)
where end_time is not null and trial_id in (select unnest($trial_ids::varchar[]))
