-- Grain: one row per trial that has evidence or evaluation events in effect, with their totals.
with effective as (
    select trial_id, kind, if(stale, 'unavailable', status) as status, score, amount_usd, item, verifier, verifier_version
    from evidence_links
    where stands and trial_id is not null
    union all by name
    select trial_id, 'outcome' as kind, status, verifier from scores where decides
    union all by name
    select trial_id, 'quality' as kind, exact_sum(score) / count(score) as score, verifier
    from scores
    where decides is not true
    group by trial_id, verifier
)
select
    trial_id,
    ['verified', 'unavailable', 'failed'][
        max(case status when 'verified' then 1 when 'unavailable' then 2 when 'failed' then 3 end) filter (kind = 'outcome')
    ] as reported_outcome,
    list(verifier) filter (kind = 'outcome') as outcome_verifiers,
    to_json(list_sort(list_distinct(list([kind, nullif(verifier, ''), verifier_version]))))::varchar as verifiers,
    exact_sum(case when kind = 'quality' then score end) / nullif(count(score) filter (kind = 'quality'), 0) as quality,
    count(score) filter (kind = 'quality') as graders,
    max(score) filter (kind = 'quality') - min(score) filter (kind = 'quality') as quality_spread,
    count(*) filter (kind = 'progress' and status = 'advanced') as windows_advanced,
    count(*) filter (kind = 'progress' and status = 'stalled') as windows_stalled,
    count(*) filter (kind = 'progress' and status = 'waiting') as windows_waiting,
    count(*) filter (kind = 'progress' and status = 'stale') as windows_stale,
    max(amount_usd) filter (kind = 'cost' and item = 'model') as billed_model_usd,
    exact_sum(case when kind = 'cost' and item <> 'model' then amount_usd end) as billed_other_usd
from effective
group by all
