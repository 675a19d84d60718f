-- Grain: one row per (row_key, kind, name, version) of a verifier or grader whose evidence is in effect for some trial.
select distinct row_key, verifier[1] as kind, verifier[2] as name, verifier[3] as version
from (select row_key, unnest(verifiers::json::varchar[][]) as verifier from (select distinct row_key, verifiers from trial_counts))
order by all
