-- Grain: one row per span of the trial `$trial_id`. `repeats` is the reason that the span's usage is not counted: it is the
-- `total` of its descendants, a `wrapper` around a call, a duplicate (`copy`), or `included` in an ancestor's total.
select
    spans.trace_id,
    spans.span_id,
    spans.parent_span_id,
    spans.name,
    record.role,
    spans.start_time,
    spans.duration_ms,
    spans.status,
    spans.status_message,
    spans.scope_name,
    record.input_tokens,
    record.output_tokens,
    coalesce(
        exclusion_reason,
        case when model_records.record_seq is not null and model_records.record_seq not in (select record_seq from model_calls) then 'copy' end
    ) as repeats,
    spans.seq
from spans
join records_with_ancestry as record on record.record_seq = spans.seq
left join model_records on model_records.record_seq = record.record_seq
semi join (from trial_links where trial_id = $trial_id) as link
    on link.segment_key = record.segment_key
