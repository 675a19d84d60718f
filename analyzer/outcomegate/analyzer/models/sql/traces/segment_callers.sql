-- Grain: one row per segment of a trace that crosses processes, with the resources that made calls in it, earliest first.
-- skip_unless: select trace_hash from normalized_records group by all having min(resource_id) <> max(resource_id)
-- empty_columns: segment_key ubigint, callers struct(service varchar, environment varchar, service_version varchar, revision varchar)[]
select segment_key, list(struct_pack(service, environment, service_version, revision) order by start_ns, origin_id) as callers
from (
    select segment_key, origin_id, min(start_ns) as start_ns
    from records_with_ancestry
    semi join (select trace_hash from normalized_records group by all having min(resource_id) <> max(resource_id)) using (trace_hash)
    where role in ('model', 'tool')
    group by all
)
join resource_scopes using (origin_id)
group by all
