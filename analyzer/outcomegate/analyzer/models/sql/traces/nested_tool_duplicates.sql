-- Grain: one row per tool record inside another record of the same call, as an MCP client's or server's is, with the outermost one.
-- materialized
-- skip_unless: from (from ancestry where enclosing_tool_seq is not null) semi join (from normalized_records where role = 'tool') using (trace_hash, parent_span_id)
-- empty_columns: record_seq bigint, outer_seq bigint
with recursive tool_records as materialized (
    select record_seq, enclosing_tool_seq, tool, tool_call_id from records_with_ancestry where role = 'tool'
),
walk as (
    select record_seq, struct_pack(record_seq, tool, tool_call_id) as outer_call from tool_records where enclosing_tool_seq is null
    union all
    select
        child.record_seq,
        if(
            coalesce(outer_call.tool_call_id = tool_call_id, is_tool_name_suffix(outer_call.tool, tool), false),
            outer_call,
            struct_pack(record_seq := child.record_seq, tool, tool_call_id)
        )
    from walk
    join tool_records as child on child.enclosing_tool_seq = walk.record_seq
)
select record_seq, outer_call.record_seq as outer_seq from walk where outer_call.record_seq <> record_seq
