-- Grain: one row per trial and variant, where the trial's traces name several variants of one service.
-- skip_unless: select 1 from continuations
--     union all select 1 from named_segments group by segment_trial_id having count(*) > 1
-- empty_columns: trial_id varchar, service varchar, environment varchar, variant varchar
with candidates as (
    select trial_id, service, environment, is_ungated, variant as explicit_variant,
        coalesce(span_version, service_version) as version, agent_version
    from deployed_segments
    where is_genai or has_outcomegate_attribute
    qualify count(*) over (partition by trial_hash) > 1
),
-- A trace that only lacks the more preferred attribute of another trace names no further variant.
trace_variants as (
    select trial_id, service, environment, is_ungated,
        coalesce(
            explicit_variant,
            case when count(explicit_variant) over (partition by trial_id, service, version) = 0 then version end,
            case when count(coalesce(explicit_variant, version)) over (partition by trial_id, service) = 0 then agent_version end
        ) as variant
    from candidates
)
select trial_id, service, environment, variant
from trace_variants
where variant is not null
qualify min(variant) over (partition by trial_id, service) <> max(variant) over (partition by trial_id, service)
    and (not is_ungated or bool_and(is_ungated) over (partition by trial_id))
