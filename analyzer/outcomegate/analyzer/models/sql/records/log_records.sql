-- Grain: one row per log record, in the shape of a span: a child, without duration, of the span that it references.
select
    seq,
    true as is_log,
    origin_id,
    trace_id,
    null::ubigint as span_id,
    span_id as parent_span_id,
    0::uinteger as flags,
    -- Claude Code gives the full name only in the body.
    coalesce(nullif(regexp_extract(body, '^"(claude_code\.[a-z_]+)"$', 1), ''), event_name) as name,
    case when is_plausible_time(time_ns) then time_ns when is_plausible_time(observed_ns) then observed_ns else epoch_ns(received_at) end::bigint
        as start_ns,
    start_ns as end_ns,
    0 as status_code,
    null::varchar as status_message,
    attributes,
    null::varchar as events,
    body,
    dropped_attributes_count::bigint as dropped_count
from log_rows
