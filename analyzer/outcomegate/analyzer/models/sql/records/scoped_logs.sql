-- Grain: one row per log record that has a real or synthetic trace id. A refresh restricts this to the traces that have changed.
-- skip_unless: from log_rows
-- empty_columns: seq bigint, trace_id varchar, body varchar
select * from logs_with_trace where trace_id is not null
