-- Grain: one row per trial and report row that it affects. A trial of several variants is charged to none of them: it has
-- a row for each, in which all that would be counted is null.
select *, true as is_charged from trials where variant is not null
union all by name
select trial_id, task_id, start_time, variant, coalesce(service, default_service) as service,
    coalesce(environment, default_environment) as environment, has_completeness_gap as incomplete, false as is_charged
from (select trial_id, task_id, start_time, is_spanless, has_completeness_gap, unnest(mixed_variants, recursive := true) from trial_totals where variant is null)
left join default_deployments using (variant, is_spanless)
