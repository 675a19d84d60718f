-- One row is a span, as it was sent.
select
    trace_id, -- 32 hex digits
    hex_id(span_id) as span_id, -- 16 hex digits
    hex_id(parent_span_id) as parent_span_id, -- Null for a root
    name, -- The span's name
    service, -- service.name of the resource
    as_time(start_ns) as start_time, -- UTC
    as_time(end_ns) as end_time, -- UTC
    (as_nanoseconds(end_ns) - as_nanoseconds(start_ns)) / 1e6 as duration_ms, -- End less start
    case status_code when 1 then 'ok' when 2 then 'error' else 'unset' end as status, -- ok, error or unset
    status_message, -- The description that came with the status
    ['unspecified', 'internal', 'server', 'client', 'producer', 'consumer'][greatest(kind::bigint, 0) + 1] as kind, -- The name of the span kind
    attributes::json as attributes, -- Flat dotted keys; read one with attributes->>'gen_ai.request.model'
    resource::json as resource, -- The resource's attributes
    coalesce(events, '[]')::json as events, -- Each with time_unix_nano, name and attributes
    coalesce(links, '[]')::json as links, -- Each with trace_id, span_id and attributes
    scope_name, -- The instrumentation that made the span
    scope_version, -- Its version
    scope_attributes::json as scope_attributes, -- Its attributes
    details::json as origin_details, -- Schema URLs, entity references and dropped counts of resource and scope
    trace_state, -- The W3C trace state
    flags, -- The span flags
    start_ns as start_time_unix_nano, -- The start at full precision
    end_ns as end_time_unix_nano, -- The end at full precision
    dropped_attributes_count, -- Attributes that the sender left out
    dropped_events_count, -- Events that the sender left out
    dropped_links_count, -- Links that the sender left out
    seq -- Rises in the order of arrival
from span_rows
left join (select *, resource ->> '/service.name' as service from raw_origins) using (origin_id)
