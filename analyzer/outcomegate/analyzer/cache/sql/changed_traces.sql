-- Grain: one row per trace that has a row in `span_rows` or `scoped_logs`, in batches of about `$batch_size` records.
with new_rows as materialized (
    select text_key(trace_id) as trace_hash, min(seq) as min_new_seq, max(seq) as max_new_seq, count(*) as new_count
    from (select trace_id, seq from span_rows union all select trace_id, seq from scoped_logs)
    group by all
),
with_known_rows as (
    select
        trace_hash,
        min_new_seq as min_pending_seq,
        known_count is not null as is_known,
        least(min_new_seq, min_known_seq) as min_seq,
        greatest(max_new_seq, max_known_seq) as max_seq,
        new_count + coalesce(known_count, 0) as record_count
    from new_rows
    left join (
        select trace_hash, min(min_seq) as min_known_seq, max(max_seq) as max_known_seq, sum(record_count)::bigint as known_count
        from segments
        -- Through a list, or the planner would hash all segments.
        where trace_hash in (select unnest(list(trace_hash)) from new_rows)
        group by all
    ) using (trace_hash)
)
-- Traces whose rows are far apart share batches, so that every other batch reads one short range of the store.
select * exclude record_count,
    (sum(record_count) over (order by max_seq - min_seq <= $batch_size, min_seq rows unbounded preceding) // $batch_size)::integer as batch
from with_known_rows
order by batch
