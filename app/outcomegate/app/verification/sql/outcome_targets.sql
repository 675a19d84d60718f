-- Grain: one row per trial in the verifier's scope, with the values that its check can bind.
-- An unfinished trial is not checked, but may already have changed what another trial's check finds.
select
    trial_id as target_id,
    trial_id, task_id, variant, service, conversation_id, start_time, end_time,
    null::varchar as span_id,
    'ok' as call_status,
    completion in ('declared', 'abandoned') as is_ready
from selected_trials
