-- One row is a gap: something in a trial's telemetry that was lost, contradictory or not understood.
with gaps as (
    from trial_gaps
    union all by name
    select trial_id, 'sampled_traces' as kind, 'trace_id' as attribute, format_percent(sampling_ratio) as value, accepts_sampling as accepted
    from sampled_trials
    where sampling_ratio is not null
),
described as (
    select gaps.* exclude affects, gap_kinds.* exclude kind replace (
        replace(replace(cause, '{value}', coalesce(value, '')), '{attribute}', coalesce(attribute, 'its name')) as cause
    )
    from gaps
    join gap_kinds using (kind)
)
select
    trial_id, -- The trial
    real_trace_id(trace_id) as trace_id, -- The trace, if the gap is in one
    hex_id(span_id) as span_id, -- The span, if the gap is in one
    kind, -- The kind, as `trials.accept_gaps` lists it
    affects, -- cost, effects, identity or precision
    cause || '; ' || fix as detail, -- The cause and the fix
    attribute, -- The attribute that was not read or is truncated
    scope_name, -- The instrumentation that wrote the span
    cause, -- What happened
    fix, -- How to close the gap
    accepted -- Whether the policy accepts this kind, so that it does not affect the gate
from described
