-- Grain: one row per span, log record or metric point that has `$identifier` under one of `$keys`, in its attributes or
-- its resource.
with candidates as (
    select seq, origin_id, attributes from raw_spans
    union all
    select seq, origin_id, attributes from raw_logs
    union all
    select seq, origin_id, attributes from raw_metric_points
),
matches as (
    select seq
    from candidates
    -- The substring test avoids parsing most rows. It uses the prefix of the id that JSON never escapes.
    where case
            when contains(attributes, regexp_extract($identifier, '[[:alnum:]-]*'))
            then list_contains(attributes ->> $keys, $identifier)
        end
        or origin_id in (select origin_id from raw_origins where list_contains(resource ->> $keys, $identifier))
)
select seq, trace_id from rows_with_trace semi join matches using (seq)
