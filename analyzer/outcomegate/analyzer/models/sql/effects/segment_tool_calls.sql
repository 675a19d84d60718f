-- Grain: one row per row of `trace_tool_calls`, with its trial.
select * from trace_tool_calls anti join duplicate_only_segments using (segment_key) join segment_trials using (segment_key)
