-- Grain: one row per segment, with the trial that it belongs to.
select named_segments.*, coalesce(continuations.trial_id, segment_trial_id) as trial_id,
    text_key(coalesce(continuations.trial_id, segment_trial_id)) as trial_hash
from named_segments
anti join duplicate_only_segments using (segment_key)
left join continuations using (segment_key)
where not starts_with(trace_id, 'response:')
