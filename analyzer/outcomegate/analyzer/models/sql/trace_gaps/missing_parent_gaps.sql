-- Grain: one row per span whose parent has not arrived, although the trace has ended.
-- Without a root, the missing parent of the outermost agent is taken to be a caller that does not export here, as is one
-- that the span's flags mark as remote. A parent that they mark as local is missing, unless the trace has several trials.
-- skip_unless: from (from normalized_records where parent_span_id is not null and not is_log) as child
--     anti join parent_spans as parent on parent.trace_hash = child.trace_hash and parent.span_id = child.parent_span_id
-- empty_columns: record_seq bigint
with orphans as materialized (
    select record_seq, trace_hash, parent_span_id, flags & 768 as parent_flags
    from (from normalized_records where parent_span_id is not null and not is_log) as child
    anti join parent_spans as parent on parent.trace_hash = child.trace_hash and parent.span_id = child.parent_span_id
),
traces as (
    select
        trace_hash,
        bool_or(parent_span_id is null) as has_root,
        bool_or(is_root or (role = 'agent' and not is_delegated) or completion is not null) as has_ended,
        bool_or(split_trial_id is not null) as is_split,
        arg_min(parent_span_id, build_sort_key(depth, start_ns, span_id)) filter (depth = 0) as caller_span_id
    from records_with_ancestry
    semi join orphans using (trace_hash)
    where not is_log
    group by all
)
select record_seq, 'missing_parent' as kind, hex_id(parent_span_id) as value
from orphans
join traces using (trace_hash)
where has_root or (has_ended and not is_split and (parent_flags = 256 or (parent_flags <> 768 and parent_span_id <> caller_span_id)))
