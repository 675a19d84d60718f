-- Grain: one row per service, variant and day whose trace ids show a ratio sampler, which writes nothing into the trace state.
-- Such a sampler keeps the ids whose rank is below its ratio: ranks spread evenly under a ceiling that chance cannot explain.
-- The day's trials are tested by themselves, with the variant's other days, and with all of the service's.
with periods as (
    select service, variant, start_time::date as day, count(sampling_ranks.low) as trial_count,
        unnest([max(sampling_ranks.low), max(sampling_ranks.signed), max(sampling_ranks.high), max(sampling_ranks.folded)]) as max_rank,
        unnest([sum(sampling_ranks.low), sum(sampling_ranks.signed), sum(sampling_ranks.high), sum(sampling_ranks.folded)]) as rank_sum,
        unnest([1, 2, 3, 4]) as sampler
    from trial_totals
    group by service, variant, day
)
select service, variant, day, min(ratio) as ratio
from (
    select *, coalesce(
        estimate_sampling_ratio(max_rank, rank_sum, trial_count),
        estimate_sampling_ratio(max(max_rank) over same_variant, sum(rank_sum) over same_variant, sum(trial_count) over same_variant),
        estimate_sampling_ratio(max(max_rank) over same_service, sum(rank_sum) over same_service, sum(trial_count) over same_service)
    ) as ratio
    from periods
    window same_variant as (partition by sampler, service, variant), same_service as (partition by sampler, service)
)
where ratio is not null
group by all
