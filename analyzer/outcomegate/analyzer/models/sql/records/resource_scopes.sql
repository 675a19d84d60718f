-- Grain: one row per resource and instrumentation scope that a span or log record uses.
-- materialized
select
    origin_id,
    resource,
    text_key(resource) as resource_id,
    coalesce(scope_name, '') as scope_name,
    text_key(scope_name) as scope_key,
    resource ->> '/service.name' as service,
    coalesce(resource ->> '/deployment.environment.name', resource ->> '/deployment.environment') as environment,
    resource ->> '/service.version' as service_version,
    resource ->> '/vcs.ref.head.revision' as revision
from raw_origins
semi join (select origin_id from span_rows union select origin_id from log_rows) using (origin_id)
