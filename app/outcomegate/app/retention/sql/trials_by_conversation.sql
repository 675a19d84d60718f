-- Grain: one row per trial that has a segment in the conversation `$identifier`, or is the only trial of a trace that
-- contains that id.
select trial_id
from trial_links
semi join (from segments where conversation_id = $identifier) using (segment_key)
union
select min(trial_id)
from trial_links
semi join records_with_id using (trace_id)
group by trace_id
having min(trial_id) = max(trial_id)
