-- One row is an evidence record, as it was received.
select
    kind, -- outcome, effect, quality, progress, cost or dismissal
    trial_id, -- As received
    trace_id, -- As received
    span_id, -- For an effect: the call's span
    tool_call_id, -- For an effect: the call's id
    idempotency_key, -- For an effect: the call's key
    status, -- Normalized
    score, -- For quality: 0 to 1
    "window", -- For progress: the observation window
    amount_usd, -- For cost: what was billed
    item, -- For cost: what it was billed for
    count, -- For an effect: the number of matching rows in the target system
    verifier, -- The verifier's name
    verifier_version, -- The version of that verifier
    least(observed_at, received_at) as observed_at, -- When it checked; by default, and at the latest, on receipt
    detail, -- What it observed
    variant, -- For a trial whose spans omit it
    task_id, -- For a trial whose spans omit it
    completion, -- For a trial whose spans omit it
    sent_by, -- The name of the token that sent it
    received_at, -- When it was stored
    matched_trial_id is not null as matched, -- Whether it applies to a known trial or call
    unmatched, -- Whether it matches nothing, is in effect, and has not been dismissed: what the gate counts
    ambiguous, -- Whether it matches nothing because it fits several effects
    matched_trial_id, -- That trial; the first one, if a key matches calls in several
    stands, -- Whether it is the record in effect for its target and verifier
    stale, -- Whether an attempt or trace of its target started after this verdict was observed
    seq -- Rises in the order of arrival
from evidence_rows
join (
    select seq, min(trial_id) as matched_trial_id, bool_or(stands) as stands, bool_or(unmatched) as unmatched,
        bool_or(is_ambiguous) as ambiguous, bool_or(stale) as stale
    from evidence_links
    semi join evidence_rows using (seq)
    group by all
) using (seq)
