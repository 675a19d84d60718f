-- Grain: one row per effect that has evidence, with its verdict and the number of extra copies that it accounts for.
-- skip_unless: from effect_evidence where effect_id is not null
-- empty_columns: effect_id ubigint, verdict varchar, duplicates bigint
with reported as (
    select
        effect_id,
        bool_or(status = 'failed') as any_failed,
        bool_or(status = 'unavailable') as any_unavailable,
        bool_or(status = 'verified' and not stale) as any_verified,
        bool_or(status = 'denied' and not stale) as any_denied,
        bool_or(status = 'verified' and not stale and verifier = 'by-hand') as is_resolved,
        bool_or(stale) as any_stale,
        bool_or(stale and status = 'verified' and verifier <> 'by-hand') as has_stale_verifier,
        coalesce(max(count) filter (status = 'verified'), 1) as match_count,
        list(verifier) as verifiers
    from evidence_links
    where stands and effect_id is not null
    group by all
),
verdicts as materialized (
    select effect_id, trial_hash, tool, arguments_digest, start_ns, match_count,
        case
            when call_status = 'denied' then 'denied'
            when any_failed then 'failed'
            when any_denied and not any_verified then 'denied'
            when is_resolved then 'verified'
            when has_stale_verifier or (any_stale and not any_verified) then 'stale'
            when any_unavailable or not list_has_all(verifiers, required_verifiers) then 'unavailable'
            when any_verified then 'verified'
        end as verdict
    from grouped_effects
    join reported using (effect_id)
),
-- Verified effects with the same arguments. If each has as many matches as there are such effects, those are the same rows.
equal_effects as (
    select
        effect_id,
        row_number() over (same_arguments order by start_ns, effect_id) > 1 as is_repeat,
        bool_and(match_count = effect_count) over same_arguments as shares_matches
    from verdicts
    join (
        select trial_hash, tool, arguments_digest, count(*) as effect_count
        from verdicts
        where verdict = 'verified' and arguments_digest is not null
        group by all
        having effect_count > 1
    ) using (trial_hash, tool, arguments_digest)
    where verdict = 'verified'
    window same_arguments as (partition by trial_hash, tool, arguments_digest)
)
select effect_id, verdict, if(verdict = 'verified', if(shares_matches, 0, match_count - 1) + coalesce(is_repeat, false)::integer, 0) as duplicates
from verdicts
left join equal_effects using (effect_id)
