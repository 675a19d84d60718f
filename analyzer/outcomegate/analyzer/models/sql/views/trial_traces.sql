-- One row links a trace to a trial. Join `spans` on trace_id to see a trial's spans.
select
    trial_id, -- The trial
    trace_id, -- One of its traces
    is_copy -- The trace contains only a duplicate record of one of the trial's model calls
from trial_links
semi join trial_totals using (trial_id)
where real_trace_id(trace_id) is not null
