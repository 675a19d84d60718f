-- Grain: one row per provider request whose usage is lost, because a later request wrote its own on the model span above both.
-- skip_unless: from normalized_records where role = 'request' and not is_log
-- empty_columns: record_seq bigint
with requests as (
    select record_seq, model_seq, span_id, start_ns, end_ns, requests_tool
    from records_with_ancestry
    where role = 'request' and not failed and not is_log and model_seq is not null
    qualify row_number() over (partition by model_seq order by start_ns desc, span_id) > 1
)
select
    requests.* exclude model_seq,
    trace_hash, segment_key, agent_seq, resource_id, source, merge_priority, operation, provider, request_model, response_model,
    false as is_orphan, false as has_named_requests, false as failed, false as timed_out
from requests
join model_records as parent on parent.record_seq = requests.model_seq and parent.exclusion_reason is null
