-- Grain: one row per stored span. A refresh restricts this to the traces that have changed.
select * from raw_spans where seq is not null
