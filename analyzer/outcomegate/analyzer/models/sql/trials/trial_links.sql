-- Grain: one row per segment and the trial that it counts in, be it only as a duplicate of a model call.
select segment_key, trace_id, segment_trial_id, trial_id, min_seq, max_seq, false as is_copy from trial_segments
union all
from duplicate_trial_links
