-- Grain: one row per wrapper, copy or included record and the call that it describes, and one per such call itself.
-- skip_unless: from model_exclusions where exclusion_reason <> 'total'
-- empty_columns: record_seq bigint, call_seq bigint, has_same_usage boolean
with candidates as materialized (
    select record_seq, model_seq, first_model_seq, exclusion_reason, included_in_seq, input_tokens from model_records
),
-- A model span that was never ended may contain any number of calls. Then a record describes only the calls next to it.
ancestor_groups as materialized (
    select *, count(*) filter (exclusion_reason is null) over (partition by first_model_seq) > 100 as is_large
    from candidates
    where first_model_seq in (select first_model_seq from candidates where exclusion_reason in ('wrapper', 'copy'))
),
pairs as materialized (
    select excluded.record_seq, call.record_seq as call_seq, excluded.input_tokens is not distinct from call.input_tokens as has_same_usage
    from (
        select *, case when not is_large then first_model_seq when exclusion_reason = 'copy' then model_seq else record_seq end as group_seq
        from ancestor_groups
        where exclusion_reason in ('wrapper', 'copy')
    ) as excluded
    join (
        select *, unnest(if(is_large, list_distinct([record_seq, model_seq, first_model_seq]), [first_model_seq])) as group_seq
        from ancestor_groups
        where exclusion_reason is null
    ) as call using (group_seq)
    union all
    select record_seq, included_in_seq, false from candidates where exclusion_reason = 'included'
)
select * from pairs
union all
select distinct call_seq, call_seq, true from pairs
