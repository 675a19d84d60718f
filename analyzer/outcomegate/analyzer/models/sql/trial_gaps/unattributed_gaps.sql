-- Grain: one row per gap of a trial, other than sampling that only the trace ids show.
-- materialized
select trial_hash, trace_id, span_id, scope_name, kind, attribute, value
from trace_gaps
anti join read_only_records using (tool_record_seq)
anti join duplicate_only_segments using (segment_key)
join segment_trials using (segment_key)
union all by name
from missing_usage_gaps
union all by name
from cache_count_gaps
union all by name
select trial_hash, 'mixed_variants' as kind, array_to_string(list_transform(mixed_variants, lambda entry: entry.variant), ', ') as value
from trial_descriptions
where mixed_variants is not null
union all by name
select trial_hash, 'lost_calls' as kind, (provider_requests - coalesce(call_count, 0))::varchar as value
from (from trial_descriptions where provider_requests > 0)
left join (select trial_hash, sum(calls) as call_count from model_usage_totals group by all) using (trial_hash)
where provider_requests > coalesce(call_count, 0)
