-- Grain: one row per gap that a record shows by itself, or together with the calls inside it.
-- skip_unless: from normalized_records where has_gap_sign
-- empty_columns: record_seq bigint
with genai_sources as (
    select distinct trace_hash, source, true as has_genai_source from normalized_records where role not in ('other', 'ignored')
)
select record_seq, gap.kind, gap.attribute, gap.value, case when role = 'tool' then record_seq end as tool_record_seq
from (
    select record_seq, role, unnest([
        case when role = 'step' and operation is not null and request_model is not null and not has_usage and not contains_model_call and model_seq is null
            then build_gap('unknown_operation', 'gen_ai.operation.name', operation) end,
        case when truncated_usage_key is not null and not contains_model_call then build_gap('truncated_usage', truncated_usage_key, null) end,
        case when truncated_key is not null and role in ('model', 'tool', 'tool_request') then build_gap('truncated_content', truncated_key, null) end,
        case when unread_tool_key is not null and not contains_tool_call and enclosing_tool_seq is null
            then build_gap('unread_tool', nullif(unread_tool_key, ''), null) end,
        case when dropped_count > 0 and (role <> 'other' or coalesce(has_genai_attributes, has_genai_source, false))
            then build_gap('dropped_attributes', null, dropped_count) end,
        case when dropped_count > 0 and role in ('other', 'step') and has_genai_attributes and not has_usage and not contains_model_call and model_seq is null
            then build_gap('dropped_usage', null, dropped_count) end
    ]) as gap
    from gap_candidates
    left join genai_sources using (trace_hash, source)
)
where gap is not null
