-- Grain: one row per variant that has a trial without spans and exactly one service and environment, which that trial joins.
select variant, true as is_spanless, any_value(service) as default_service, any_value(environment) as default_environment
from (
    select distinct variant, service, environment
    from trial_totals
    where not is_spanless and variant in (
        select unnest(coalesce(list_transform(mixed_variants, lambda entry: entry.variant), [variant])) from trial_totals where is_spanless
    )
)
group by variant
having count(*) = 1
