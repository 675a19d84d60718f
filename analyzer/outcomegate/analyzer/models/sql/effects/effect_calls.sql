-- Grain: one row per attempt, with its effect. Calls of one tool with one idempotency key are one effect, and so is a call that
-- its framework retried under the same id until it succeeded. A denied call is an effect of its own.
-- Stored evidence references `effect_id`, so its formula must not change.
select * exclude (earlier_successes, ordinal),
    md5_number_lower(concat_ws(
        chr(31), trial_id, tool, status = 'denied',
        coalesce(
            'key' || idempotency_key,
            'id' || tool_call_id || concat(arguments_digest, ' ', greatest(earlier_successes, 0)),
            concat_ws(' ', trace_id, span_id, position, start_ns, arguments_digest, ordinal)
        )
    )) as effect_id
from effect_attempts
left join reused_call_ids using (record_seq, position)
left join identical_log_calls using (record_seq, position)
