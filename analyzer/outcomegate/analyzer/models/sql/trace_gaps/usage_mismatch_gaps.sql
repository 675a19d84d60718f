-- Grain: one row per segment whose outermost totals are above the sum of the calls below them.
-- skip_unless: from model_exclusions where exclusion_reason = 'total'
-- empty_columns: record_seq bigint
with usage as (
    select segment_key, record_seq, input_tokens, output_tokens, exclusion_reason = 'total' as is_total
    from records_with_ancestry
    left join model_exclusions using (record_seq)
    where has_usage and if(exclusion_reason is null, total_seq is not null, exclusion_reason = 'total' and total_seq is null and not is_cumulative)
),
sums as (
    select
        arg_max(record_seq, (input_tokens, output_tokens)) filter (is_total) as record_seq,
        sum(input_tokens) filter (is_total) as reported_input,
        sum(output_tokens) filter (is_total) as reported_output,
        sum(input_tokens) filter (is_total is null) as counted_input,
        sum(output_tokens) filter (is_total is null) as counted_output
    from usage
    group by segment_key
)
select record_seq, 'usage_mismatch' as kind,
    format('{:,} tokens where its calls have {:,}', known_sum(reported_input, reported_output)::bigint, known_sum(counted_input, counted_output)::bigint) as value
from sums
where reported_input > counted_input or reported_output > counted_output
