-- Grain: one row per effect record and call that it applies to, or one with no call if the record is ambiguous.
-- Of a span id, a call id and a key, the first that matches just one effect counts. Without a trial, a key applies to every call
-- of one tool that carries it, and an id must match one trial only.
-- A denied call does not account for a write that the target system contains.
-- materialized
-- skip_unless: from evidence_rows where kind = 'effect'
-- empty_columns: seq bigint, trial_id varchar, effect_id ubigint, is_ambiguous boolean
with record_identifiers as materialized (
    from (
        select seq, trial_id, trace_id, reference, coalesce(status = 'verified' or count > 0, false) as reports_write,
            unnest([1, 2, 3]) as preference, unnest([span_id, tool_call_id, idempotency_key]) as identifier
        from resolved_evidence
        where kind = 'effect'
    )
    where identifier is not null
),
call_identifiers as materialized (
    from (
        select trial_id, trace_id, effect_id, tool, effect_id is not null and status = 'denied' as is_denied,
            unnest(list_concat([2, 2, 3, 1], list_transform(other_span_ids, lambda id: 1))) as preference,
            unnest(list_concat(
                [tool_call_id, hex_id(effect_id), idempotency_key, hex_id(span_id)], list_transform(other_span_ids, lambda id: hex_id(id))
            )) as identifier
        from tool_calls_with_effect
    )
    where identifier in (select identifier from record_identifiers)
),
matches as materialized (
    select seq, preference, reports_write, coalesce(record.trace_id = call.trace_id, false) as is_same_trace, call.trial_id, effect_id, tool, is_denied
    from record_identifiers as record
    join call_identifiers as call using (preference, identifier, trial_id)
    union all
    select seq, preference, reports_write, true, call.trial_id, effect_id, tool, is_denied
    from (from record_identifiers where trial_id is null)
    join call_identifiers as call using (preference, identifier, trace_id)
    union all
    select seq, preference, reports_write, false, call.trial_id, effect_id, tool, is_denied
    from (from record_identifiers where reference is null)
    join call_identifiers as call using (preference, identifier)
),
-- A record that also references a trace means the call in that trace.
candidates as materialized (
    from matches
    semi join (select seq, preference, bool_or(is_same_trace) as is_same_trace from matches group by all) using (seq, preference, is_same_trace)
),
best_identifiers as materialized (
    select seq, min(preference) filter (not is_ambiguous) as preference
    from (
        select seq, preference,
            coalesce(if(
                preference = 3,
                min(tool) filter (is_attempted) <> max(tool) filter (is_attempted),
                min(trial_id) <> max(trial_id) or min(effect_id) filter (is_attempted) <> max(effect_id) filter (is_attempted)
            ), false) as is_ambiguous
        from (select *, effect_id is not null and not is_denied as is_attempted from candidates)
        group by seq, preference
    )
    group by all
)
select distinct seq, trial_id, effect_id, false as is_ambiguous
from candidates
semi join best_identifiers using (seq, preference)
where not (is_denied and reports_write)
union all
select seq, null, null, true from best_identifiers where preference is null
