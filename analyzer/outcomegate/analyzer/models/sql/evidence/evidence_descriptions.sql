-- Grain: one row per trial that has evidence, with the latest variant, task and completion that the evidence reports.
-- skip_unless: from evidence_rows
-- empty_columns: trial_id varchar, first_observed_time timestamp, evidence_variant varchar, evidence_task_id varchar, evidence_completion varchar
select
    trial_id,
    min(observed_time) as first_observed_time,
    arg_max(columns('^(variant|task_id|completion)$'), (observed_time, columns('^(variant|task_id|completion)$'))) as 'evidence_\0'
from resolved_evidence
where trial_id is not null
group by all
