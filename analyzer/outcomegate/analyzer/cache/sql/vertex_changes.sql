-- Grain: one row per segment or evidence record, with its vertex in `dependency_edges` and the `seq` of its last row.
select trace_hash as vertex, max_seq as seq from segments
union all
select evidence_key(trial_id, trace_id, seq), seq from evidence_rows
