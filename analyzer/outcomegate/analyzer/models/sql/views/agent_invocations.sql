-- One row is an invocation of an agent or a workflow, with its own calls and not those of its sub-agents.
select
    trial_id, -- The trial
    real_trace_id(trace_id) as trace_id, -- The trace
    hex_id(span_id) as span_id, -- The agent's span
    agent_name as agent, -- Its name
    as_time(start_ns) as start_time, -- UTC
    (end_ns - start_ns) / 1e6 as duration_ms, -- End less start
    if(failed, 'error', 'ok') as status, -- ok or error
    coalesce(inference_calls, 0) as inference_calls, -- Model calls, failed ones too
    coalesce(tool_call_count, 0) as tool_calls, -- Tool calls that ran
    input_tokens, -- Of those model calls
    output_tokens -- Of those model calls
from trace_agents
join segment_trials using (segment_key)
left join (
    select agent_seq as record_seq, count(*) as inference_calls, sum(columns('^(in|out)put_tokens$'))::bigint as '\0'
    from model_calls
    group by all
) using (record_seq)
left join (
    select agent_seq as record_seq, count(*) as tool_call_count from trial_tool_calls where status in ('ok', 'error') group by all
) using (record_seq)
