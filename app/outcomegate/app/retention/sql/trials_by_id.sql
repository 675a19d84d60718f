-- Grain: one row per trial that `$identifier` refers to: as its id, as the trial id of one of its segments or, if
-- neither matches, as the id of a trace that contains no other trial.
with exact_matches as (
    select trial_id from trials where trial_id = $identifier
    union
    select trial_id from trial_links where segment_trial_id = $identifier
)
from exact_matches
union
select min(trial_id)
from trial_links
where trace_id = lower($identifier) and not exists (from exact_matches)
having min(trial_id) = max(trial_id)
