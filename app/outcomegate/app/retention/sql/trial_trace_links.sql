-- Grain: one row per (trial, trace). Evaluation events that reference a response of the trial count as one of its traces.
select trial_id, trace_id from trial_links
union
select trial_id, 'response:' || response_id
from llm_calls
where 'response:' || response_id in (select trace_id from segments where starts_with(trace_id, 'response:'))
