-- Grain: one row per effect in the input `requested_effects`, with flags for the ids that are unique in its trial.
-- Unobserved calls all have the span id of the model call that requested them.
with id_uniqueness as (
    select
        effect_id,
        span_id is not null and count(*) over (partition by trial_id, span_id) = 1 as has_unique_span_id,
        tool_call_id is not null and count(*) over (partition by trial_id, tool_call_id) = 1 as has_unique_call_id
    from effects
    semi join requested_effects using (trial_id)
)
select * from requested_effects join id_uniqueness using (effect_id)
