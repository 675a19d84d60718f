-- Grain: one row per attempt without an idempotency key whose call id the trial uses more than once for the tool, with the number
-- of earlier calls under that id that succeeded.
-- skip_unless: select 1 from effect_attempts where tool_call_id is not null group by trial_hash, hash(tool_call_id) having count(*) > 1
-- empty_columns: record_seq bigint, position bigint, earlier_successes bigint
with attempts as materialized (
    select record_seq, position, segment_key, tool_call_id, start_ns, span_id, status, hash(trial_hash, text_key(tool), text_key(tool_call_id)) as call_key
    from effect_attempts
    where tool_call_id is not null and idempotency_key is null
),
reused as (
    select *, is_action and row_number() over (partition by call_key, segment_key order by start_ns, span_id, position) = 1 as resumes_call
    from attempts
    left join (select distinct segment_key, tool_call_id, is_action from resumptions where is_action) using (segment_key, tool_call_id)
    where call_key in (select call_key from attempts group by all having count(*) > 1)
)
select record_seq, position,
    -- A span that a later trace resumes succeeded only in requesting approval.
    count(*) filter (status = 'ok') over up_to_this - (status = 'ok')::integer - count(*) filter (resumes_call) over up_to_this as earlier_successes
from reused
window up_to_this as (partition by call_key order by start_ns, span_id, position rows unbounded preceding)
