-- Grain: one row per tool call of a trial. A request or an approval span is replaced by the later call that executed it.
with inherited as (
    select execution_seq, min(columns('^(tool_call_id|arguments|arguments_digest|idempotency_key)$')) as 'inherited_\0'
    from superseded_tool_calls
    group by all
)
select
    call.* exclude was_requested replace (
        coalesce(call.tool_call_id, inherited_tool_call_id) as tool_call_id,
        if(starts_with(arguments, '{'), arguments, coalesce(inherited_arguments, arguments)) as arguments,
        if(starts_with(call.arguments, '{'), arguments_digest, coalesce(inherited_arguments_digest, arguments_digest)) as arguments_digest,
        coalesce(idempotency_key, inherited_idempotency_key) as idempotency_key,
        -- A message cannot deny a span that ran to its end.
        case
            when is_denied and is_same_tool(tool, denied_tool)
                and (record_kind <> 'run' or status = 'error' or denied_ns between start_ns and end_ns) then 'denied'
            when record_kind = 'request' then 'unobserved'
            else status
        end as status
    )
from segment_tool_calls as call
anti join superseded_tool_calls using (record_seq, position)
anti join redundant_denials using (trial_hash, tool_call_id, record_kind)
left join inherited on execution_seq = case when record_kind = 'run' then record_seq end
left join denied_call_ids using (trial_hash, tool_call_id)
