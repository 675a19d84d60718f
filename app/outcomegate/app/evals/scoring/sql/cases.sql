-- Grain: one row per agent case of the run. `faults` lists its first 10 effective outcome records other than `verified`.
with case_trials as (select * from trials where starts_with(trial_id, $prefix) and environment = $environment),
grader_issues as (
    select
        task_id,
        min_by(
            {trial_id: case_trials.trial_id, grader: verifier, status: status, detail: detail},
            (case_trials.trial_id, seq),
            10
        ) as issues
    from case_trials
    join (select * exclude (task_id) from evidence) as record on record.matched_trial_id = case_trials.trial_id
    where stands and kind = 'outcome' and status <> 'verified'
    group by all
),
counts as (
    select
        task_id,
        count(*) as trials,
        count(*) filter (outcome = 'verified') as verified,
        count(*) filter (false_success) as false_successes,
        count(*) filter (completion = 'abandoned') as abandoned,
        count(*) filter (outcome in ('unavailable', 'missing')) as unverified,
        case when unverified < count(*) then verified / count(*) end as success_rate
    from case_trials
    group by all
)
select task_id as id, counts.* exclude (task_id), coalesce(issues, []) as faults
from counts
left join grader_issues using (task_id)
