-- Grain: one row per row of `trial_totals`, with the sampling ratio that its period's trace ids show, if any.
select trial_totals.*, case when traces > 0 and not has_sampling_gap then ratio end as sampling_ratio
from trial_totals
left join sampled_periods as period
    on period.service is not distinct from trial_totals.service and period.variant = trial_totals.variant and day = start_time::date
