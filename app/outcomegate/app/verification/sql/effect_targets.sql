-- Grain: one row per effect in the verifier's scope, with the values that its check can bind.
-- A manual resolution excludes nothing: only a denial by the framework or by an approval system does.
select
    effect_id as target_id,
    effect_id, trial_id, trace_id, span_id, tool, tool_call_id, idempotency_key, arguments::varchar as arguments, arguments_hash,
    task_id, variant, service, conversation_id, effect.start_time, effect.end_time, call_status,
    true as is_ready
from selected_effects as effect
join selected_trials using (trial_id)
anti join (
    select effect_id
    from evidence
    join effect_evidence_links as link using (seq)
    where status = 'denied' and link.stands and verifier is distinct from $manual_verifier
) as denial on denial.effect_id = effect.effect_id and effect.status = 'denied'
where call_status <> 'denied'
    -- An unobserved call of an unfinished trial may still run.
    and (call_status <> 'unobserved' or completion in ('declared', 'abandoned'))
