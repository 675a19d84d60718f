-- Grain: one row per evidence record and the trial and effect that it applies to. Both are null if it matches nothing.
select record.* replace (if(kind = 'effect', link.trial_id, record.trial_id) as trial_id), effect_id, coalesce(is_ambiguous, false) as is_ambiguous
from resolved_evidence as record
left join effect_evidence as link using (seq)
