-- Grain: one row per unclassified tool, with the argument names of its latest call.
select
    tool as name,
    count(*) as call_count,
    coalesce(json_keys(arg_max(arguments, start_time)), []) as arguments
from effects
where tool is not null
    and tool not in (select tool from tool_calls where tool_class = 'effect' and tool is not null)
group by all
order by call_count desc, name
