-- Grain: one row per (row_key, period of `$period_seconds`) in which a trial started. Weeks start on Monday.
select
    row_key,
    timezone('UTC', start_time) as start,
    count(*) as trials,
    sum(verified)::bigint as verified,
    sum(judged)::bigint as judged,
    sum(verified) / nullif(sum(judged), 0) as verified_rate,
    exact_sum(covered_usd) / nullif(sum(covered_verified), 0) as per_verified_outcome_usd
from (select * replace (time_bucket(to_seconds($period_seconds), start_time) as start_time) from trial_counts where is_charged)
group by row_key, start_time
order by start
