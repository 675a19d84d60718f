-- Grain: one row per tool call of a trial, with the effect that it belongs to, if any.
select * from classified_tool_calls left join (select record_seq, position, effect_id from effect_calls) using (record_seq, position)
