-- Grain: one row per set of instrumentation scopes that record the same model calls.
select 'double_instrumentation' as code, array_to_string(scopes, ' and ') as subject, count(*) as count
from (
    select list_sort(list_distinct(list(scope_name))) as scopes
    from duplicate_model_records
    semi join (from model_records where not is_total) using (record_seq)
    join spans on spans.seq = record_seq
    where has_same_usage
    group by original_seq
)
where len(scopes) > 1
group by all
