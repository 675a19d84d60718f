-- Grain: one row per segment whose trace state has a sampling threshold above zero.
-- skip_unless: from normalized_records where sampling_threshold is not null
-- empty_columns: record_seq bigint
select arg_min(record_seq, build_sort_key(depth, start_ns, span_id)) as record_seq, 'sampled_traces' as kind, 'tracestate' as attribute,
    format_percent(1 - max(('0x' || rpad(sampling_threshold, 14, '0'))::ubigint) / 2 ** 56) as value
from records_with_ancestry
where sampling_threshold is not null
group by segment_key
