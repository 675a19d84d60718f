-- Grain: one row per service whose traces are sampled, with the sampling ratio as `detail`.
-- Some samplers write their threshold to the trace state. The SDKs' ratio sampler does not, but it samples only trace ids
-- whose low 64 bits are below the ratio. It is detected by ids that are uniform below an improbably low maximum.
with traces as (
    select
        service,
        ('0x' || right(trace_id, 16))::ubigint / 2 ** 64 as id_fraction,
        max(regexp_extract(trace_state, '(?:^|,)\s*ot=(?:[^,]*;)?th:([0-9a-f]{1,14})', 1)) as threshold
    from spans
    semi join (from trial_traces semi join selected_trials using (trial_id)) using (trace_id)
    group by service, trace_id
),
services as (
    select
        service,
        count(*) as count,
        min(1 - ('0x' || rpad(coalesce(threshold, ''), 14, '0'))::ubigint / 2 ** 56) as reported_ratio,
        case
            when max(id_fraction) > 1e-5
                and max(id_fraction) ** count(*) < 1e-6
                and avg(id_fraction) / max(id_fraction) between 0.3 and 0.7
            then max(id_fraction)
        end as estimated_ratio
    from traces
    group by all
)
select
    'sampled_traces' as code,
    service as subject,
    count,
    format('{:.2g}%', 100 * least(reported_ratio, estimated_ratio)) as detail
from services
where least(reported_ratio, estimated_ratio) < 1
