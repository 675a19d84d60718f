-- Grain: one row per stored row to delete: those of `selected_trials` outside shared traces, and those in
-- `records_with_id` that belong to no trial. Evidence that also references another trial is retained.
with deleted_traces as (
    select trace_id from selected_traces where not is_shared
    union
    select trace_id from records_with_id anti join trial_trace_links using (trace_id)
)
select seq from rows_with_trace semi join deleted_traces using (trace_id)
union
select seq from records_with_id where trace_id is null
union
select seq
from evidence_links
left join selected_trials using (trial_id)
group by all
having bool_and(selected_trials.trial_id is not null)
union
select seq
from raw_evidence
where trial_id = $trial_id
    or trial_id in (from selected_trials)
    or lower(trial_id) in (from deleted_traces)
    or trace_id in (from deleted_traces)
