-- Grain: one row per log record, with its trace id. Without one, its session or its response gives a synthetic id.
select * from log_records where trace_id is not null
union all by name
select
    columns('^(seq|is_log|origin_id|flags|name|start_ns|end_ns|status_code|attributes|body|dropped_count)$'),
    coalesce('session:' || coalesce(session_id, trial_id), 'response:' || (attributes ->> '/gen_ai.response.id')) as trace_id
from log_fields
where log_fields.trace_id is null
