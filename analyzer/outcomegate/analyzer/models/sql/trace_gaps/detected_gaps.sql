-- Grain: one row per gap that a detector finds, at the record that shows it.
-- materialized
select null::varchar as kind, null::varchar as attribute, null::varchar as value, null::bigint as tool_record_seq where false
union all by name from record_gaps
union all by name from unread_usage_gaps
union all by name from payload_usage_gaps
union all by name from usage_mismatch_gaps
union all by name from multiple_request_gaps
union all by name from missing_parent_gaps
union all by name from sampling_gaps
