create or replace macro hex_id(id) as lpad(lower(hex(id)), 16, '0');

-- A 64-bit identity for a text. DuckDB's `hash` alone often collides for texts that differ only in bytes 8, 16 and so on.
create or replace macro text_key(text) as hash(text, '1234' || text);
create or replace macro row_key_of(service, environment, variant) as
    hash(text_key(service), text_key(environment), text_key(variant));

-- The vertex of an evidence record in `dependency_edges`.
create or replace macro evidence_key(trial_id, trace_id, seq) as text_key(coalesce(trial_id, trace_id, seq::varchar));

create or replace macro as_nanoseconds(ns) as least(ns, 9000000000000000000)::bigint;
create or replace macro as_time(ns) as make_timestamp((ns // 1000)::bigint);

-- From 2001 to 2100. Any other time is unset, or in another unit than nanoseconds.
create or replace macro is_plausible_time(ns) as ns between 978307200000000000 and 4102444800000000000;

-- A span cannot start long before its parent. An hour allows for the clocks of different hosts.
create or replace macro resolve_start(start_ns, parent_start_ns) as
    case when is_plausible_time(start_ns) and coalesce(start_ns >= parent_start_ns - 3600000000000, true) then start_ns else parent_start_ns end;

-- One number that sorts by `priority` (under 2^32), then by time, then by `id`.
create or replace macro build_sort_key(priority, ns, id) as (priority::hugeint << 95) + (ns::hugeint << 32) + (coalesce(id, 0) >> 32);

-- The minutes that a call overlaps, 61 at most.
create or replace macro list_minutes(start_ns, end_ns) as
    range(start_ns // 60000000000, least(end_ns, start_ns + 3600000000000) // 60000000000 + 1);

-- The log records of a session that has no trace get a synthetic trace id, which contains a colon.
create or replace macro real_trace_id(id) as case when not contains(id, ':') then id end;

-- Completions as numbers that `max` can order: the latest first, and of equally late ones the least favourable.
create or replace macro encode_completion(completion, ns) as
    ns::hugeint * 4 + case completion when 'declared' then 0 when 'waiting' then 1 when 'abandoned' then 2 end;
create or replace macro decode_completion(code) as ['declared', 'waiting', 'abandoned'][(code % 4 + 1)::integer];

create or replace macro as_amount(text) as
    case when try_cast(text as double) between 0 and 1e12 then text::double end;
create or replace macro as_count(text) as
    case when try_cast(text as double) between 0 and 1e12 and try_cast(text as double) % 1 = 0 then text::double::bigint end;
create or replace macro json_text(text, path) as case when json_valid(text) then json_extract_string(text, path) end;

-- Normalized JSON in which 10.0 is 10. The first alternative skips strings.
create or replace macro normalize_numbers(text) as regexp_replace(text, '("(?:[^"\\]|\\.)*")|(\d)\.0\b', '\1\2', 'g');

-- A sum that does not depend on the order of its terms, as one of doubles does.
create or replace macro exact_sum(amount) as sum(round(amount * 1e12)::hugeint) / 1e12;

-- Null only if both terms are.
create or replace macro known_sum(first, second) as coalesce(round(first + second, 12), first, second);

create or replace macro model_family(model) as replace(regexp_replace(lower(model), $MODEL_FAMILY_AFFIXES, '', 'g'), '.', '-');
create or replace macro is_timeout(error_text) as regexp_matches(error_text, $TIMEOUT);

create or replace macro format_percent(ratio) as format('{:.2g}%', 100 * ratio::double);
create or replace macro build_gap(kind, attribute, value) as struct_pack(kind := kind, attribute := attribute::varchar, value := value::varchar);
create or replace macro is_cost_key(key) as regexp_matches(key, $COST_KEY);
create or replace macro is_separately_billed_key(key) as regexp_matches(key, $SEPARATELY_BILLED_KEY);

-- Python's `repr` of a dictionary is no JSON either, but has its closing bracket.
create or replace macro is_truncated_json(text) as
    case when regexp_matches(text, '^\[*\s*\{\s*"') then not json_valid(text) else regexp_matches(text, '^\[*\{''') and right(text, 1) not in (']', '}') end;

-- The key that one of the two groups of `pattern` captures in a JSON text, or null.
create or replace macro find_key(json, pattern) as
    case when regexp_matches(json, pattern) then concat(regexp_extract(json, pattern, 1), regexp_extract(json, pattern, 2)) end;
create or replace macro find_payload_usage_key(json) as case when regexp_matches(json, '(?i)token') then find_key(json, $USAGE_IN_PAYLOAD) end;

-- An empty text if only the span's name marks a tool call.
create or replace macro find_tool_key(attributes, name) as
    coalesce(find_key(attributes, $TOOL_ATTRIBUTE), case when regexp_matches(name, $TOOL_SPAN_NAME) then '' end);

-- Null if the attributes show neither.
create or replace macro has_genai_attributes(attributes) as
    case when regexp_matches(attributes, $GENAI_ATTRIBUTE) then true when regexp_matches(attributes, $NON_GENAI_ATTRIBUTE) then false end;

-- The first 16 bits of the number by which each ratio sampler ranks a trace id: Python's and Go's, Java's, .NET's and JavaScript's.
create or replace macro parse_id_bits(trace_id, position) as ('0x' || trace_id[position:position + 3])::usmallint;
create or replace macro compute_sampling_ranks(trace_id) as struct_pack(
    low := parse_id_bits(trace_id, 17),
    signed := (2 * least(parse_id_bits(trace_id, 17), 65535 - parse_id_bits(trace_id, 17)))::usmallint,
    high := (2 * least(parse_id_bits(trace_id, 1), 65535 - parse_id_bits(trace_id, 1)))::usmallint,
    folded := xor(xor(parse_id_bits(trace_id, 1), parse_id_bits(trace_id, 9)), xor(parse_id_bits(trace_id, 17), parse_id_bits(trace_id, 25)))
);

-- Null unless unsampled ids would stay below `max_rank` less than once in ten million, and the ranks are spread evenly below it.
create or replace macro estimate_sampling_ratio(max_rank, rank_sum, trial_count) as
    case when max_rank between 2 and 64000 and ((max_rank + 1) / 65536) ** trial_count < 1e-7 and rank_sum / trial_count / max_rank between 0.3 and 0.7
        then (max_rank + 1) / 65536 end;

-- The lookup key of a price, as one text.
create or replace macro price_key(provider, request_model, response_model, service_tier) as
    concat(provider, chr(31), request_model, chr(31), response_model, chr(31), service_tier);

create or replace macro normalize_name(name) as regexp_replace(lower(name), '[^\pL\pN]', '', 'g');

-- Frameworks prefix a tool's name with that of its server.
create or replace macro is_tool_name_suffix(long_name, tool) as
    long_name = tool or (ends_with(long_name, tool) and regexp_matches(right(long_name, length(tool) + 1), '^[^[:alnum:]]'));
create or replace macro is_same_tool(one, other) as coalesce(is_tool_name_suffix(one, other) or is_tool_name_suffix(other, one), true);

-- Some instrumentations record only the value of a tool's only argument. Both parameters are JSON.
create or replace macro is_bare_value_of(value, arguments) as json_extract_string(arguments, '$.*') = [value ->> '$'];

-- Matches duplicate records of one call: those that share `match_key`, come from different sources and overlap in time.
-- Matching is one to one, and records with an equal `hint` are matched first. The lowest `precedence` is the original.
-- Grain: one row per record that has a match, the original included.
create or replace macro match_duplicates(call_records) as table
with candidates as (
    select record_seq, span_id, start_ns, end_ns, match_key, source, hint, precedence,
        start_ns >= max(greatest(end_ns, start_ns + 1)) over (
            partition by match_key order by start_ns, record_seq rows between unbounded preceding and 1 preceding
        ) as starts_overlap_group
    from query_table(call_records)
    where match_key in (select match_key from query_table(call_records) group by all having min(source) <> max(source))
),
overlap_groups as (
    select *, count(*) filter (starts_overlap_group) over (partition by match_key order by start_ns, record_seq) as overlap_group
    from candidates
),
numbered as (
    select *, row_number() over (partition by match_key, overlap_group, source, hint order by start_ns, end_ns, span_id) as ordinal
    from overlap_groups
),
hint_matches as (
    select *, count(*) over (partition by match_key, overlap_group, hint, ordinal) > 1 as has_hint_match from numbered
),
slots as (
    select *,
        if(
            has_hint_match,
            (hint, ordinal),
            (null, -row_number() over (partition by match_key, overlap_group, source, has_hint_match order by start_ns, end_ns, span_id))
        ) as slot
    from hint_matches
)
select record_seq, arg_min(record_seq, (precedence, source)) over same_slot as original_seq
from slots
window same_slot as (partition by match_key, overlap_group, slot)
qualify count(*) over same_slot > 1;

-- Merges the model call records that share `original_seq`. Each field comes from the first record, by `merge_priority`, that has it.
-- Grain: one row per original record.
create or replace macro merge_model_calls(call_records) as table
select
    arg_min_null(columns('^(record_seq|trace_hash|segment_key|span_id|agent_seq|resource_id|source|is_orphan|start_ns|end_ns)$'), record_seq <> original_seq),
    arg_min(columns('_tokens$|_model$|^(provider|operation|service_tier|response_id|reported_usd)$'), (merge_priority, source, span_id)),
    bool_or(columns('^(requests_tool|has_named_requests|has_cache_counts|timed_out)$')),
    bool_and(failed) as failed,
    min(merge_priority) as merge_priority
from query_table(call_records)
group by original_seq;
