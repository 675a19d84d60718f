-- Grain: one row per tool call that the model requested, with the id and the arguments of the first such request.
-- skip_unless: from matched_requests
-- empty_columns: record_seq bigint, requested_id varchar, requested_arguments varchar
select execution_seq as record_seq, arg_min(tool_call_id, end_ns) as requested_id, arg_min(arguments, end_ns) as requested_arguments
from matched_requests
join tool_requests using (record_seq, position)
group by all
