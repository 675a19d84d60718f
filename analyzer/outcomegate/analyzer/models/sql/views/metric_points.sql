-- One row is a data point of a metric, as it was sent.
select
    as_time(time_ns) as time, -- UTC
    as_time(nullif(start_ns, 0)) as start_time, -- The start of the interval that it covers
    name, -- The metric's name
    type, -- gauge, sum, histogram, exponential_histogram or summary
    unit, -- The metric's unit
    description, -- The metric's description
    resource ->> '/service.name' as service, -- service.name of the resource
    coalesce(point ->> 'as_double', point ->> 'as_int')::double as value, -- For a gauge or a sum
    case when type not in ('gauge', 'sum') then coalesce((point ->> 'count')::ubigint, 0) end as count, -- For a histogram or a summary
    (point ->> 'sum')::double as sum, -- For a histogram or a summary
    attributes::json as attributes, -- Flat dotted keys
    point::json as point, -- All else, under the field names of OTLP: buckets, exemplars, temporality
    resource::json as resource, -- The resource's attributes
    scope_name, -- The meter
    scope_version, -- Its version
    seq -- Rises in the order of arrival
from raw_metric_points
left join raw_origins using (origin_id)
