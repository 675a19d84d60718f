-- Grain: one row per model call, counted once within its trace.
-- materialized
select * exclude (model_seq, first_model_seq, is_total, exclusion_reason, included_in_seq)
from model_records
anti join duplicate_model_records using (record_seq)
where exclusion_reason is null
union all by name
from merged_model_calls
union all by name
from overwritten_calls
