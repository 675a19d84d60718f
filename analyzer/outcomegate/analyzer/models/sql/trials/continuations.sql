-- Grain: one row per segment that has no explicit trial id and continues the trial of a paused segment: the next one in its
-- conversation, or the first to resume the tool call at which it stopped.
-- materialized
-- skip_unless: select 1 from paused_segments union all select 1 from resumptions
-- empty_columns: segment_key ubigint, trace_hash ubigint, trial_id varchar
with recursive by_conversation as (
    select segment_key, explicit_trial_id,
        lag(case when paused_segments.segment_key is not null then segment_key end) over (
            partition by segments.conversation_id order by start_ns, trace_id
        ) as earlier_key
    from segments
    anti join duplicate_only_segments using (segment_key)
    left join paused_segments using (segment_key)
    where segments.conversation_id in (select conversation_id from paused_segments) and (is_genai or has_outcomegate_attribute)
),
-- The tool calls at which a segment ends.
pending_calls as (
    select segment_key, tool_call_id, record_kind, segments.start_ns, conversation_id
    from (from trace_tool_calls semi join resumptions using (tool_call_id)) as call
    join segments using (segment_key)
    where (call.start_ns >= last_call_ns or record_kind = 'approval') and record_kind <> 'denial'
        and (inferred_completion = 'waiting' or has_agent)
),
by_call as materialized (
    select later.segment_key, later.explicit_trial_id, earlier.segment_key as earlier_key
    from (from resumptions join segments using (segment_key)) as later
    asof join pending_calls as earlier on earlier.tool_call_id = later.tool_call_id and later.start_ns > earlier.start_ns
    where (later.is_action or earlier.record_kind <> 'run')
        and (earlier.record_kind <> 'run' or later.conversation_id = earlier.conversation_id)
    qualify rank() over (partition by earlier.segment_key order by later.start_ns, later.trace_id) = 1
),
links as materialized (
    select segment_key, arg_min(earlier_key, (preference, earlier_key)) as earlier_key
    from (
        select *, 1 as preference from by_call
        union all
        select *, 2
        from by_conversation
        where earlier_key not in (select earlier_key from by_call anti join paused_segments using (segment_key))
            and earlier_key is not null
    )
    where explicit_trial_id is null
    group by all
),
chains as (
    select segment_key, earlier_key as first_key from links where earlier_key not in (select segment_key from links)
    union all
    select links.segment_key, first_key from chains join links on links.earlier_key = chains.segment_key
)
select segment_key, trace_hash, trial_id
from chains
join segments using (segment_key)
join (select segment_key as first_key, segment_trial_id as trial_id from named_segments) using (first_key)
