-- Grain: one row per record that has a trial id, or an ancestor with one, in a trace of several trials.
-- Each of those trials has its own outermost spans.
-- materialized
-- skip_unless: from trace_trial_ids where trial_id is null
-- empty_columns: record_seq bigint, split_trial_id varchar, split_segment_key ubigint, starts_trial boolean, has_foreign_owner boolean
with recursive shared_records as materialized (
    select record_seq, trace_hash, span_id, parent_span_id, is_log, role,
        case when record.trial_rank = trace.trial_rank then declared_trial_id end as declared_trial_id
    from normalized_records as record
    join (from trace_trial_ids where trial_id is null) as trace using (trace_hash)
),
walk as (
    -- `owner_trial_id` is the trial of the nearest agent or tool above the record.
    select record_seq, trace_hash, span_id, role, declared_trial_id as trial_id, false as starts_trial, null::varchar as owner_trial_id
    from shared_records as child
    anti join shared_records as parent on parent.trace_hash = child.trace_hash and parent.span_id = child.parent_span_id
    union all
    select
        child.record_seq,
        child.trace_hash,
        child.span_id,
        child.role,
        coalesce(child.declared_trial_id, parent.trial_id),
        not child.is_log and child.declared_trial_id is not null and child.declared_trial_id is distinct from parent.trial_id,
        if(parent.role in ('agent', 'tool'), parent.trial_id, parent.owner_trial_id)
    from walk as parent
    join shared_records as child on child.trace_hash = parent.trace_hash and child.parent_span_id = parent.span_id
)
select
    record_seq,
    coalesce(trial_id, declared_trial_id) as split_trial_id,
    hash(shared_records.trace_hash, text_key(split_trial_id)) as split_segment_key,
    coalesce(starts_trial, false) as starts_trial,
    split_trial_id is distinct from owner_trial_id as has_foreign_owner
from shared_records
left join walk using (record_seq)
where split_trial_id is not null
