-- Grain: one row per segment that invoked a skill.
-- skip_unless: from normalized_records where skill is not null
-- empty_columns: segment_key ubigint, skills varchar[]
select segment_key, list(distinct skill) as skills from records_with_ancestry where skill is not null group by all
