-- Grain: one row per segment, with the trial id that its own trace gives it: an explicit one, else its session or trace id.
select *, coalesce(explicit_trial_id, if(starts_with(trace_id, 'session:'), trace_id[9:], trace_id)) as segment_trial_id from segments
