-- Grain: one row per query, with the confusion matrix of `$judge` and `$against` over `selected_trials`.
-- A grader's label is its outcome verdict or, without one, whether its score is at least `$threshold`.
with labels as (
    select
        matched_trial_id as trial_id,
        verifier,
        max(verifier_version) as version,
        coalesce(
            bool_and(status = 'verified') filter (kind = 'outcome' and status <> 'unavailable'),
            bool_and(score >= $threshold) filter (kind = 'quality')
        ) as passed
    from evidence
    where stands and verifier in ($judge, $against) and matched_trial_id in (select trial_id from selected_trials)
    group by all
),
pairs as (
    select trial_id, judge.version, judge.passed as judge_passed, reference.passed as reference_passed
    from (from labels where verifier = $judge) as judge
    left join (from labels where verifier = $against) as reference using (trial_id)
),
counts as (
    select
        count(*) filter (judge_passed and reference_passed) as both_pass,
        count(*) filter (not judge_passed and not reference_passed) as both_fail,
        count(*) filter (judge_passed and not reference_passed) as only_judge_passes,
        count(*) filter (not judge_passed and reference_passed) as only_judge_fails,
        count(judge_passed = reference_passed) as trials,
        count(*) - trials as left_out,
        coalesce(
            list(distinct version order by version)
                filter (version is not null and (judge_passed = reference_passed) is not null),
            []
        ) as versions,
        coalesce(min(trial_id, 20) filter (judge_passed <> reference_passed), []) as disagreements
    from pairs
)
select
    *,
    (both_pass + both_fail) / nullif(trials, 0) as agreement,
    2 * (both_pass * both_fail - only_judge_passes * only_judge_fails) / nullif(
        (both_pass + only_judge_passes) * (both_fail + only_judge_passes)
            + (both_pass + only_judge_fails) * (both_fail + only_judge_fails),
        0
    ) as kappa
from counts
