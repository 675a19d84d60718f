-- Grain: one row per row of `linked_evidence` that is not in effect. For one target and verifier, the latest verdict is, or the
-- worse of two simultaneous ones.
with with_target as not materialized (
    select *,
        concat_ws(
            chr(31),
            kind,
            coalesce(trial_id, reference, ''),
            coalesce(effect_id, 0),
            case
                when kind = 'effect' and effect_id is null then call_reference
                when kind = 'progress' then coalesce("window", observed_time::varchar)
                when kind = 'cost' then item
            end,
            -- One item is billed once, whoever reports it.
            case when kind <> 'cost' then verifier end
        ) as target
    from linked_evidence
),
competing as (
    select *, max(received_at) filter (status = 'failed') over (partition by target) as failure_received_at
    from with_target
    where hash(target) in (select hash(target) from with_target group by all having count(*) > 1)
)
select seq, coalesce(effect_id, 0) as effect_key, true as is_superseded
from competing
qualify row_number() over (
    partition by target
    order by
        coalesce(status not in ('unavailable', 'stale'), score is not null) desc,
        -- A wrong clock cannot put a verdict after a failure that arrived no earlier.
        coalesce(is_future_dated and received_at <= failure_received_at and status <> 'failed', false),
        observed_time desc,
        case when status in ('failed', 'stalled') then 3 when status in ('verified', 'waiting') then 2 when status = 'denied' then 1 else 0 end desc,
        coalesce(amount_usd, -score, count, 0) desc,
        verifier_version desc nulls first,
        digest desc,
        seq desc
) > 1
