-- Grain: one row per stored evidence record. A refresh restricts this to the trials that have changed.
select * from raw_evidence
