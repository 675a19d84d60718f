-- Grain: one row per row of `unattributed_gaps`, with its trial and whether the policy accepts its kind.
-- materialized
-- skip_unless: from unattributed_gaps
-- empty_columns: trial_hash ubigint, trace_id varchar, span_id ubigint, scope_name varchar, kind varchar, attribute varchar, value varchar,
--     trial_id varchar, affects varchar, accepted boolean
select unattributed_gaps.*, trial_id, affects, list_contains(accepted_gaps, kind) as accepted
from unattributed_gaps
join configured_trials using (trial_hash)
join gap_kinds using (kind)
