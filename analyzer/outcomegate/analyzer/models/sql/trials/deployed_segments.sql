-- Grain: one row per segment of a trial, with the service that it is attributed to.
select
    trial_segments.* exclude callers replace (
        if(caller is null, service, caller.service) as service,
        if(caller is null, environment, caller.environment) as environment,
        if(caller is null, service_version, caller.service_version) as service_version,
        if(caller is null, revision, caller.revision) as revision,
        case when caller is null then span_version end as span_version
    ),
    ungated_services.service is not null and caller is null as is_ungated
from trial_segments
left join gated_callers using (segment_key)
left join ungated_services using (service)
