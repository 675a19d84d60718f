-- Grain: one row per span or log record. A span that lacks one of its two times has the other in both.
select
    seq,
    false as is_log,
    origin_id,
    trace_id,
    span_id,
    parent_span_id,
    flags,
    name,
    as_nanoseconds(if(is_plausible_time(start_ns) or not is_plausible_time(end_ns), start_ns, end_ns)) as start_ns,
    as_nanoseconds(case
        when not is_plausible_time(end_ns) then span_rows.start_ns
        when not is_plausible_time(span_rows.start_ns) then end_ns
        else greatest(span_rows.start_ns, end_ns)
    end) as end_ns,
    status_code,
    status_message,
    attributes,
    events,
    dropped_attributes_count::bigint + dropped_events_count as dropped_count,
    trace_state
from span_rows
union all by name
select * from scoped_logs
