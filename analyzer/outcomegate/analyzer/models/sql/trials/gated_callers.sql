-- Grain: one row per segment whose outermost service has gate = false, with the first gated service that made a call in it.
-- skip_unless: from ungated_services
-- empty_columns: segment_key ubigint, caller struct(service varchar, environment varchar, service_version varchar, revision varchar)
select segment_key, arg_min(caller, position) as caller
from (
    select segment_key, unnest(callers) as caller, generate_subscripts(callers, 1) as position
    from segments
    semi join ungated_services using (service)
)
where coalesce(caller.service not in (from ungated_services), true)
group by all
