-- Grain: one row per read-only or internal tool call that has a gap, which therefore hides no effect.
-- skip_unless: from trace_gaps where tool_record_seq is not null
-- empty_columns: tool_record_seq bigint
select record_seq as tool_record_seq
from classified_tool_calls
where tool_class in ('read_only', 'plumbing') and record_seq in (select tool_record_seq from trace_gaps)
