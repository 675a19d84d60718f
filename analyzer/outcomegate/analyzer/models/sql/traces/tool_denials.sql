-- Grain: one row per tool call that a log record or a span event denies.
-- skip_unless: from normalized_records where role = 'denial' or decisions is not null
-- empty_columns: record_seq bigint
select distinct on (trace_hash, coalesce(decision.id, record_seq::varchar))
    record_seq, trace_hash, segment_key, if(is_log, parent_span_id, span_id) as span_id, origin_id, dialect, start_ns, start_ns as end_ns,
    decision.name as tool, decision.id as tool_call_id, -1 as position, 'denial' as record_kind, 'denied' as status
from (
    select *, unnest(if(role = 'denial', [struct_pack(id := tool_call_id, name := tool, content := 'denied')], decisions)) as decision
    from records_with_ancestry
    where role = 'denial' or decisions is not null
)
where decision.content = 'denied'
order by start_ns, span_id
