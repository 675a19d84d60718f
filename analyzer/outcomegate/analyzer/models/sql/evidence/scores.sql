-- Grain: one row per evaluation event that is in effect, with its trial. One without a trace finds its model call by response id.
-- materialized
-- skip_unless: from trace_scores
-- empty_columns: trial_id varchar, verifier varchar, score double, status varchar, decides boolean
with with_trial as (
    select trace_scores.*, trial_id from trace_scores join segment_trials using (segment_key)
    union all
    select score.*, trial_id
    from (from trace_scores where not has_trace) as score
    join (
        select response_id, min(trial_id) as trial_id
        from trace_model_calls
        join trial_links using (segment_key)
        where response_id in (select response_id from trace_scores where not has_trace)
        group by all
        having min(trial_id) = max(trial_id)
    ) using (response_id)
)
select trial_id, coalesce(verifier, '') as verifier, score, status, verifier in (from outcome_evaluations) as decides
from with_trial
qualify row_number() over (
    partition by trial_id, verifier, span_id, response_id order by score is null and status = 'unavailable', observed_at desc, score
) = 1
