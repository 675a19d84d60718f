-- Grain: one row per span, log record or metric point, with its time and the trace that it is assigned to, if any.
select seq, trace_id, as_time(greatest(start_ns, end_ns)) as time from span_rows
union all
select seq, assigned.trace_id, time from logs left join (select seq, trace_id from logs_with_trace) as assigned using (seq)
union all
select seq, null, coalesce(as_time(nullif(time_ns, 0)), received_at) from raw_metric_points
