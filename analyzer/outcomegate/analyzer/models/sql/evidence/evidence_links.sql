-- Grain: one row per row of `linked_evidence`. `stands` marks the record that is in effect for its target and verifier, and
-- `stale` a `verified` that was observed before the last attempt or trace of its target started.
-- materialized
-- skip_unless: from evidence_rows
-- empty_columns: seq bigint, trial_id varchar, effect_id ubigint, kind varchar, status varchar, score double, "window" varchar,
--     amount_usd double, item varchar, count bigint, verifier varchar, verifier_version varchar, observed_time timestamp,
--     is_ambiguous boolean, stale boolean, vertex ubigint, stands boolean, unmatched boolean
with last_traces as (
    select trial_id, max(if(spans = 0, greatest(start_ns, last_call_ns), start_ns)) as last_start_ns
    from trial_segments
    where (is_genai or spans > 0) and is_plausible_time(start_ns)
    group by all
)
select
    record.seq, record.trial_id, record.effect_id, kind, status, score, "window", amount_usd, item, count, verifier, verifier_version,
    observed_time,
    is_ambiguous,
    coalesce(covers_until < as_time(case
        when kind = 'outcome' and status = 'verified' then trace.last_start_ns
        -- A denial may be recorded just before the span of the denied call, so only a further attempt outdates it.
        when status = 'verified' or (status = 'denied' and attempts > 1) then effect.last_start_ns
    end), false) as stale,
    evidence_key(record_trial_id, record.trace_id, record.seq) as vertex,
    is_superseded is null as stands,
    record.trial_id is null and kind <> 'dismissal' and stands and dismissed_evidence.seq is null as unmatched
from linked_evidence as record
left join superseded_evidence on superseded_evidence.seq = record.seq and effect_key = coalesce(record.effect_id, 0)
left join (select effect_id, attempts, last_start_ns from grouped_effects) as effect on effect.effect_id = record.effect_id
left join last_traces as trace on trace.trial_id = record.trial_id
left join dismissed_evidence on dismissed_evidence.seq = record.seq
