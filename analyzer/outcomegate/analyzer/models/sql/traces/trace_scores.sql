-- Grain: one row per `gen_ai.evaluation.result` event. A score outside 0 to 1, with no scale, is no grade.
-- skip_unless: from normalized_records where evaluations is not null
-- empty_columns: record_seq bigint, trace_hash ubigint, segment_key ubigint, span_id ubigint, has_trace boolean, response_id varchar,
--     verifier varchar, observed_at timestamp, score double, status varchar
with results as (
    select record_seq, trace_id, trace_hash, segment_key, if(is_log, parent_span_id, span_id) as span_id, end_ns, unnest(evaluations).content as result
    from records_with_ancestry
    where evaluations is not null
),
scaled as (
    select *,
        try_cast(result ->> '/gen_ai.evaluation.score.min' as double) as min_score,
        try_cast(result ->> '/gen_ai.evaluation.score.max' as double) as max_score,
        (try_cast(result ->> '/gen_ai.evaluation.score.value' as double) - coalesce(min_score, 0))
            / nullif(coalesce(max_score, 1) - coalesce(min_score, 0), 0) as ratio,
        lower(result ->> '/gen_ai.evaluation.score.label') as label,
        (result ->> '/error.type') is not null as has_error
    from results
)
select
    record_seq,
    trace_hash,
    segment_key,
    span_id,
    not starts_with(trace_id, 'response:') as has_trace,
    result ->> '/gen_ai.response.id' as response_id,
    result ->> '/gen_ai.evaluation.name' as verifier,
    as_time(end_ns) as observed_at,
    case
        when has_error then null
        when ratio between 0 and 1 then ratio
        when ratio is null and label in ('pass', 'passed', 'true', 'correct') then 1
        when ratio is null and label in ('fail', 'failed', 'false', 'incorrect') then 0
    end as score,
    case
        when has_error then 'unavailable'
        when label in ('pass', 'passed', 'true', 'correct', 'verified') then 'verified'
        when label in ('fail', 'failed', 'false', 'incorrect') then 'failed'
        when label is null and ratio in (0, 1) then if(ratio = 1, 'verified', 'failed')
        else 'unavailable'
    end as status
from scaled
