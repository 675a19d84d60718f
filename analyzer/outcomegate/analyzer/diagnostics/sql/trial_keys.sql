-- Grain: one row for the attribute that is the best candidate for the trial key, if any. A candidate has a key that
-- denotes an id, one value per trace, and at least one value that several traces share.
with spans_without_trial_id as (
    from spans semi join (from trial_traces where trial_id = trace_id and not is_copy) using (trace_id)
),
id_attributes as (
    select trace_id, key, count(distinct value) as values_in_trace, min(value) as value
    from (
        select trace_id, key, attributes ->> ('$.' || to_json(key)) as value
        from (select trace_id, attributes, unnest(json_keys(attributes)) as key from spans_without_trial_id)
        where regexp_matches(key, '(conversation|session|thread|run|job|ticket|workflow|case)[._]?id$', 'i')
    )
    group by all
)
select key, count(*) as trace_count, count(distinct value) as value_count
from id_attributes
group by key
having max(values_in_trace) = 1 and count(*) > count(distinct value)
order by trace_count desc, key <> 'gen_ai.conversation.id', key
limit 1
