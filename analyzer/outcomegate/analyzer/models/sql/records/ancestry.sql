-- Grain: one row per span that has a child, with what its children inherit from it and from its ancestors.
-- The recursion starts where the parent is absent, so it never enters a cycle, whose spans inherit nothing.
-- materialized
with recursive walk as (
    select distinct
        trace_hash,
        parent_span_id as span_id,
        0 as depth,
        null::bigint as start_ns,
        null::bigint as agent_seq,
        null::bigint as total_seq,
        null::bigint as usage_seq,
        null::bigint as model_seq,
        null::bigint as first_model_seq,
        null::bigint as tool_seq,
        null::bigint as enclosing_tool_seq
    from parent_spans as child
    anti join parent_spans as parent on parent.trace_hash = child.trace_hash and parent.span_id = child.parent_span_id
    union all
    select
        span.trace_hash,
        span.span_id,
        parent.depth + 1,
        resolve_start(span.start_ns, parent.start_ns),
        if(role = 'agent', record_seq, agent_seq),
        -- The nearest total of an agent or a workflow.
        if(has_usage and role <> 'model', record_seq, total_seq),
        -- The nearest model call with usage, the nearest model call, and the outermost one. What runs inside a tool or an
        -- agent is no duplicate of a model call above it.
        case when role = 'model' and has_usage then record_seq when role not in ('tool', 'agent') then usage_seq end,
        case when role = 'model' then record_seq when role not in ('tool', 'agent') then model_seq end,
        case when role = 'model' then coalesce(first_model_seq, record_seq) when role not in ('tool', 'agent') then first_model_seq end,
        -- The nearest tool span, and the nearest one with no model call or agent in between.
        if(role = 'tool', record_seq, tool_seq),
        case when role = 'tool' then record_seq when role not in ('model', 'agent') then enclosing_tool_seq end
    from walk as parent
    join parent_spans as span on span.trace_hash = parent.trace_hash and coalesce(span.parent_span_id, 0) = coalesce(parent.span_id, 0)
)
select * rename (span_id as parent_span_id, start_ns as parent_start_ns) from walk where depth > 0
