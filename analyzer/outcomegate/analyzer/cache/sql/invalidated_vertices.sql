-- Grain: one row per vertex that changed after row `$since` and up to `$until`, or that is or ever was connected to one that did.
-- `processed_vertices`, which this refresh has already recomputed, are left out with their components.
-- They come in batches of about `$batch_size` spans, log records or evidence records, and no edge leads out of a batch.
with recursive edges as not materialized (
    from dependency_edges union all select target_vertex, source_vertex from dependency_edges
),
walk(vertex) as (
    (select distinct vertex from vertex_changes anti join processed_vertices using (vertex) where seq > $since and seq <= $until)
    union
    select target_vertex from edges semi join walk on vertex = source_vertex
),
-- Through a list, since the planner takes any recursion to be huge, and would hash the other side of each join.
reached as materialized (select unnest(list(vertex)) as vertex from walk),
-- In the order of their rows, so that a batch reads one range of each table.
batched as materialized (
    select vertex, min_seq, max_seq, min_evidence_seq, max_evidence_seq,
        (
            sum(coalesce(record_count, 0) + coalesce(evidence_count, 0))
                over (order by min_seq nulls last, min_evidence_seq rows unbounded preceding) // $batch_size
        )::integer as batch
    from reached
    left join (
        select trace_hash as vertex, min(min_seq) as min_seq, max(max_seq) as max_seq, sum(record_count) as record_count
        from segments
        where trace_hash in (from reached)
        group by all
    ) using (vertex)
    left join (
        select evidence_key(trial_id, trace_id, seq) as vertex, min(seq) as min_evidence_seq, max(seq) as max_evidence_seq, count(*) as evidence_count
        from evidence_rows
        where vertex in (from reached)
        group by all
    ) using (vertex)
),
reached_edges as materialized (
    from edges where source_vertex in (from reached where exists (from batched where batch > 0))
),
-- Each component moves to the lowest batch of any of its vertices.
lowest(vertex, batch) using key (vertex) as (
    select vertex, min(batch) from batched group by all
    union all
    -- Grouped first, or the planner may join on the inequality alone, which is quadratic.
    select vertex, proposed.batch
    from (
        select target_vertex as vertex, min(batch) as batch from lowest join reached_edges on source_vertex = lowest.vertex group by all
    ) as proposed
    join recurring.lowest as current using (vertex)
    where proposed.batch < current.batch
)
select vertex, lowest.batch, min_seq, max_seq, min_evidence_seq, max_evidence_seq,
    case when greatest(max_seq, max_evidence_seq) > $since then greatest(max_seq, max_evidence_seq) end as min_pending_seq
from batched
join lowest using (vertex)
order by lowest.batch
