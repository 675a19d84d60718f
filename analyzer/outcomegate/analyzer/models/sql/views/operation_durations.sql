-- One row is the durations of one model, tool or agent, in seconds.
with timed as (
    select coalesce(operation, 'chat') as operation, model as name, status, duration_ms / 1000 as seconds from llm_calls
    union all
    select 'execute_tool', tool, status, duration_ms / 1000 from tool_calls where status <> 'denied'
    union all
    select 'invoke_agent', agent, status, duration_ms / 1000 from agent_invocations
)
select
    operation, -- Such as chat, execute_tool or invoke_agent
    name, -- The model, tool or agent
    count(*) as calls, -- Each counted once
    count(*) filter (status = 'error') as errors, -- Those that failed
    avg(seconds) as mean_seconds, -- The mean
    quantile_disc(seconds, 0.5) as p50_seconds, -- The median, by nearest rank
    quantile_disc(seconds, 0.95) as p95_seconds, -- The 95th percentile, by nearest rank
    max(seconds) as max_seconds -- The longest
from timed
group by all
