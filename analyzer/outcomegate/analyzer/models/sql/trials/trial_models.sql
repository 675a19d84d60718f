-- Grain: one row per trial and model, with the columns by which a report selects trials.
select model_usage_totals.*, trial_id, service, environment, variant, start_time
from model_usage_totals
join trial_descriptions using (trial_hash)
