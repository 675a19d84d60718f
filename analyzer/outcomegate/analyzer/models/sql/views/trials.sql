-- One row is a trial: one attempt at one task by one variant.
with at_query_time as (
    select *,
        coalesce(getvariable('now')::timestamp, timezone('UTC', now())) as query_time,
        coalesce(completion = 'waiting' and wait_deadline < query_time, false) as overdue,
        case
            when overdue then 'abandoned'
            when completion = 'idle' then if(end_time + idle <= query_time, 'declared', 'open')
            else completion
        end as completion_now
    from sampled_trials
)
select
    trial_id, -- Its own id, the policy's key, or the trace id
    task_id, -- Null if nothing names it
    variant, -- The version of the agent; null if its traces name several
    mixed_variants, -- If they do: each of them, with its service and environment
    coalesce(service, default_service) as service, -- service.name of the outermost span
    coalesce(environment, default_environment) as environment, -- deployment.environment.name of the outermost span
    revision, -- vcs.ref.head.revision of the outermost span's resource
    conversation_id, -- The conversation or session
    start_time, -- UTC; decides the window that it belongs to
    end_time, -- UTC
    duration_ms, -- From the first span's start to the last one's end
    completion_now as completion, -- declared, waiting, abandoned or open
    outcome, -- verified, failed, unavailable or missing
    completion_now = 'declared' and outcome = 'failed' as false_success, -- It declared completion and failed verification
    verifiers, -- The verifiers whose evidence is in effect: a JSON array of [kind, verifier, version]
    overdue, -- It waited past its deadline
    wait_owner, -- Who it waits for
    wait_deadline, -- Until when, UTC
    cost_usd, -- All known spend: a lower bound unless covered, and null if none is known
    is_billed or (completion_now <> 'open' and llm_calls > 0 and unpriced_calls = 0 and not has_cost_gap) as cost_covered, -- Whether that is its whole cost
    estimated_usd, -- The part of the cost that no evidence billed
    llm_calls, -- Model calls, each counted once
    unpriced_calls, -- Those with no price or no usage, unless the model cost was billed
    calls_without_usage, -- Those that report no token counts
    lost_calls, -- Requests to a provider beyond the calls recorded
    has_cost_gap, -- It has a gap that may leave tokens or cost out
    has_precision_gap and not is_billed as cost_is_upper_bound, -- Its instrumentation reports no cache counts
    has_completeness_gap or (sampling_ratio is not null and not accepts_sampling) as incomplete, -- It has a gap that may hide an effect or misattribute the trial
    usage_mismatch, -- An agent span reports more tokens than its calls have
    input_tokens, -- Cache reads and writes included
    output_tokens, -- Reasoning included
    cache_read_tokens, -- Part of the input
    cache_write_tokens, -- Part of the input
    reasoning_tokens, -- Part of the output
    tool_calls, -- Tool calls, each counted once
    effects_verified, -- Effects that evidence confirms
    effects_failed, -- Effects that evidence refutes
    effects_unknown, -- Effects that no evidence has resolved
    effects_denied, -- Calls that were denied
    effects_duplicate, -- Extra matching rows in the target system
    quality, -- The mean of its graders' scores
    graders, -- How many gave a score
    quality_spread, -- The highest score less the lowest
    windows_advanced, -- Progress windows in which the work moved
    windows_stalled, -- Those in which it did not
    windows_waiting, -- Those spent waiting
    windows_stale, -- Those that could not be read
    skills, -- The skills that it invoked
    traces, -- How many traces it covers
    spans -- How many spans it has
from at_query_time
left join default_deployments using (variant, is_spanless)
