-- One row is a log record or an event, as it was sent.
select
    coalesce(as_time(coalesce(nullif(time_ns, 0), nullif(observed_ns, 0))), received_at) as time, -- When it happened, else when it was observed or received
    trace_id, -- Null if it names no valid trace
    hex_id(span_id) as span_id, -- The span that it was written in
    resource ->> '/service.name' as service, -- service.name of the resource
    coalesce(attributes ->> '/event.name', event_name) as event_name, -- The event.name attribute, else the record's own field
    severity_number, -- 1 (trace) to 24 (fatal); 0 if unset
    severity_text, -- The severity as the sender names it
    body::json as body, -- Any JSON value
    attributes::json as attributes, -- Flat dotted keys
    resource::json as resource, -- The resource's attributes
    scope_name, -- The logger or instrumentation
    scope_version, -- Its version
    scope_attributes::json as scope_attributes, -- Its attributes
    flags, -- The trace flags
    time_ns as time_unix_nano, -- As sent; 0 if unset
    observed_ns as observed_time_unix_nano, -- As sent; 0 if unset
    dropped_attributes_count, -- Attributes that the sender left out
    seq -- Rises in the order of arrival
from log_rows
left join raw_origins using (origin_id)
