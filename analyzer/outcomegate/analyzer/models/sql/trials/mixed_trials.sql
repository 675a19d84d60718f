-- Grain: one row per trial whose traces, or else whose evidence, name several variants of one service.
select trial_id, list_sort(list(distinct struct_pack(variant, service, environment))) as mixed_variants
from (from mixed_trace_variants union all by name from mixed_evidence_variants)
group by all
