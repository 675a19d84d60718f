-- Grain: one row per trace of `selected_trials`. `is_shared` is true if it also contains a trial that is not selected.
select trace_id, bool_or(selected_trials.trial_id is null) as is_shared
from trial_trace_links
left join selected_trials using (trial_id)
group by all
having bool_or(selected_trials.trial_id is not null)
