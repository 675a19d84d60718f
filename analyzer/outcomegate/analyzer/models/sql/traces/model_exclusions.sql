-- Grain: one row per record that is a model call or carries usage, and is no call of its own. `exclusion_reason` says why:
-- it is the `total` of the calls below it, a `wrapper` around a call, a `copy` of one, or `included` in a total above it.
-- materialized
-- skip_unless: select 1 from (from normalized_records where role = 'model' or has_usage)
--     semi join (from ancestry where coalesce(model_seq, total_seq) is not null) using (trace_hash, parent_span_id)
-- empty_columns: record_seq bigint, exclusion_reason varchar, included_in_seq bigint
with candidates as materialized (
    select record_seq, role, has_usage, timed_out, total_seq, usage_seq, model_seq,
        -- A log record only adds to the model span that it was written in, unless it alone has the usage.
        is_log and model_seq is not null and (usage_seq is not null or not has_usage) as is_annotation
    from records_with_ancestry
    where role = 'model' or has_usage
),
usage_below as (
    select distinct unnest([total_seq, usage_seq]) as record_seq
    from candidates
    where has_usage and not is_annotation and coalesce(total_seq, usage_seq) is not null
),
call_below as (
    select distinct model_seq as record_seq from candidates where model_seq is not null and not is_annotation
)
select
    candidates.record_seq,
    case
        when is_annotation then 'copy'
        when usage_below.record_seq is not null then if(role = 'model', 'wrapper', 'total')
        when has_usage then null
        when call_below.record_seq is not null then 'wrapper'
        when coalesce(usage_seq, total_seq) is not null and not timed_out and counted_ancestor.record_seq is null then 'included'
    end as exclusion_reason,
    case when exclusion_reason = 'included' then coalesce(usage_seq, total_seq) end as included_in_seq
from candidates
left join usage_below on usage_below.record_seq = candidates.record_seq
left join call_below on call_below.record_seq = candidates.record_seq
left join usage_below as counted_ancestor on counted_ancestor.record_seq = coalesce(usage_seq, total_seq)
where exclusion_reason is not null
