-- Grain: one row per stored log record. A refresh restricts this to those that may belong to a changed trace.
select * from raw_logs where seq is not null
