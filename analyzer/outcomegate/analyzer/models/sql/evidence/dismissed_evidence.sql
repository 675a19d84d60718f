-- Grain: one row per evidence record that a later dismissal with the same ids covers.
-- skip_unless: from evidence_rows where kind = 'dismissal'
-- empty_columns: seq bigint
select distinct record.seq
from (from resolved_evidence where kind = 'dismissal') as dismissal
join resolved_evidence as record
    on record.record_trial_id is not distinct from dismissal.record_trial_id
    and record.trace_id is not distinct from dismissal.trace_id
    and record.call_reference = dismissal.call_reference
    and record.seq < dismissal.seq
