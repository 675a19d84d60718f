-- Grain: one row per segment that contains only duplicates, and the trial of an original.
-- skip_unless: from duplicate_only_segments
-- empty_columns: segment_key ubigint, trace_id varchar, segment_trial_id varchar, trial_id varchar, min_seq bigint, max_seq bigint, is_copy boolean
select distinct segment_key, trace_id, segment_trial_id, trial_id, min_seq, max_seq, true as is_copy
from cross_trace_duplicates
semi join duplicate_only_segments using (segment_key)
join named_segments using (segment_key)
join (select segment_key as original_segment_key, trial_id from segment_trials) using (original_segment_key)
