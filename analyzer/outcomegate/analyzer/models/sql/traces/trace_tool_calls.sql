-- Grain: one row per tool call, as far as its own trace shows it. `record_kind` is `run`, `approval` (a span that only requests
-- approval), `request` (the model requested it, and no span shows it) or `denial` (a record that denies it).
with calls as (
    select
        tool_executions.* replace (
            coalesce(tool_call_id, requested_id) as tool_call_id,
            -- Some instrumentations record the bare value of a tool's only argument.
            if(starts_with(arguments, '{'), arguments, coalesce(requested_arguments, arguments)) as arguments
        ),
        0::bigint as position,
        requested_executions.record_seq is not null as was_requested
    from tool_executions
    left join requested_executions using (record_seq)
    union all by name
    from unmatched_requests
    union all by name
    from anonymous_requests
    union all by name
    from tool_denials
),
as_json as (
    select * replace (if(json_valid(arguments), arguments, to_json(arguments)::varchar) as arguments)
    from calls
    join idempotency_arguments using (origin_id)
),
with_key_flag as (
    select *, contains(arguments, idempotency_argument) and starts_with(ltrim(arguments), '{') as may_contain_key from as_json
),
normalized as (
    select *, json_normalize(
        if(may_contain_key, json_merge_patch(arguments, json_object(idempotency_argument, null))::varchar, arguments)
    )::varchar as normalized_arguments
    from with_key_flag
)
select
    * exclude (origin_id, normalized_arguments, may_contain_key, idempotency_argument) replace (
        coalesce(is_framework_internal, false) as is_framework_internal,
        coalesce(
            idempotency_key,
            case when may_contain_key then nullif(arguments ->> ('$.' || to_json(idempotency_argument)), '') end
        ) as idempotency_key
    ),
    md5_number_lower(if(contains(normalized_arguments, '.0'), normalize_numbers(normalized_arguments), normalized_arguments)) as arguments_digest
from normalized
