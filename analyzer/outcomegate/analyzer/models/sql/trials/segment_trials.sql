-- Grain: one row per segment, with the ids under which its calls are shown.
select segment_key, trace_id, coalesce(continuations.trial_id, segment_trial_id) as trial_id,
    text_key(coalesce(continuations.trial_id, segment_trial_id)) as trial_hash
from named_segments
left join continuations using (segment_key)
