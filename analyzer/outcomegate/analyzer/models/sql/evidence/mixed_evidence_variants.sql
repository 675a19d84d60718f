-- Grain: one row per record of a trial whose spans name no variant and whose evidence names several.
-- skip_unless: from evidence_rows where variant is not null
-- empty_columns: trial_id varchar, variant varchar
select trial_id, variant
from resolved_evidence
semi join (select trial_id from resolved_evidence where trial_id is not null group by all having min(variant) <> max(variant)) using (trial_id)
anti join (from deployed_segments where coalesce(variant, span_version, service_version, agent_version) is not null) using (trial_id)
where variant is not null
