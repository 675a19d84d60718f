-- Grain: one row per trial of the current run, or of the baseline's latest run of any of the current run's tasks.
with latest_trials as (
    select *, split_part(trial_id, '.', 1) as run_id, starts_with(trial_id, $run_prefix) as is_current_run
    from trials
    where environment in (select unnest($run_environments::varchar[]))
        and (is_current_run or (variant = $run_baseline::varchar and starts_with(trial_id, 'run-')))
    qualify run_id = arg_max(run_id, end_time) over (partition by environment, is_current_run, task_id)
)
select trial_id
from latest_trials
where run_id in (
    select run_id from latest_trials semi join (from latest_trials where is_current_run) using (environment, task_id)
)
