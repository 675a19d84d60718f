-- Grain: one row, with the attribute keys and scopes in `span_rows` and `log_rows`. Rules that need others are not compiled.
with batch_rows as (
    select origin_id, attributes, events is not null as has_events, false as is_log from span_rows
    union all
    select origin_id, attributes, false, true from log_rows
),
shapes as materialized (select distinct origin_id, json_keys(attributes) as keys, has_events, is_log from batch_rows),
used_origins as (from raw_origins semi join shapes using (origin_id))
select
    (select list(distinct key) from (select unnest(keys) as key from shapes union all select unnest(json_keys(resource)) from used_origins)),
    (select list(distinct scope_name) filter (scope_name is not null) from used_origins),
    (select bool_or(has_events) from shapes),
    (select bool_or(is_log) from shapes)
