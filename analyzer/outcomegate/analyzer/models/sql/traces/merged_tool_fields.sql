-- Grain: one row per tool call that has further records, with what those add to it.
-- skip_unless: from duplicate_tool_records
-- empty_columns: call_seq bigint, other_span_ids ubigint[], tool_call_id varchar, arguments varchar, idempotency_key varchar,
--     failed boolean, timed_out boolean, denied boolean
select
    call_seq,
    list(span_id order by span_id) filter (span_id is not null) as other_span_ids,
    arg_min(columns('^(tool_call_id|arguments|idempotency_key)$'), (depth, start_ns, span_id)),
    bool_or(columns('^(failed|timed_out|denied)$'))
from records_with_ancestry
join duplicate_tool_records using (record_seq)
group by call_seq
