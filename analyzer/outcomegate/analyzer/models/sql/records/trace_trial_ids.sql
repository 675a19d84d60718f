-- Grain: one row per trace that declares a trial id. Only the ids of the most preferred attribute count, and `trial_id` is
-- null if there are several.
-- materialized
with ids as (
    select trace_hash, trial_rank, min(declared_trial_id) as min_id, max(declared_trial_id) as max_id
    from normalized_records
    where trial_rank is not null
    group by all
)
select trace_hash, min(trial_rank) as trial_rank, arg_min_null(case when min_id = max_id then min_id end, trial_rank) as trial_id
from ids
group by all
