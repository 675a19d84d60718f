-- One row links an evidence record to an effect that it applies to. Join `evidence` on seq and `effects` on effect_id.
select
    seq, -- The evidence record
    hex_id(effect_id) as effect_id, -- The effect
    trial_id, -- The effect's trial
    stands, -- Whether it is the record in effect for this effect and its verifier
    stale -- Whether the effect was attempted again after this verdict was observed
from evidence_links
where effect_id is not null
