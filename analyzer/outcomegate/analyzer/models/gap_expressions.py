"""SQL for the signs of a telemetry gap in one record: unread usage attributes and truncated values."""

import re
from collections.abc import Collection, Iterator, Sequence

from outcomegate.analyzer.models.rule_compiler import BatchProfile, RuleCompiler
from outcomegate.core.sql_expressions import build_coalesce, quote_literal
from outcomegate.semconv import gap_patterns
from outcomegate.semconv.dialects.rules import FIELD_TYPES, Dialect, FieldType, JsonListRule, Rule, ValueRule

_CANDIDATE_KEY = f"{gap_patterns.USAGE_KEY}|{gap_patterns.COST_KEY.removeprefix('(?i)')}"
_UNREAD_USAGE_TYPE = "struct(key varchar, value double)[]"
_MAX_PARSED_KEYS = 100


def build_gap_columns(
    compiler: RuleCompiler, dialects: Sequence[Dialect], profile: BatchProfile | None
) -> dict[str, str]:
    """Return SQL, by column name, for the signs of a gap that depend on the dialects."""
    usage_fields = [name for name, field_type in FIELD_TYPES.items() if field_type is FieldType.COUNT]
    return {
        "unread_usage": _build_unread_usage(compiler, dialects, profile),
        "truncated_key": _build_truncated_key(compiler, dialects, ["requests", "arguments"]),
        "truncated_usage_key": _build_truncated_key(compiler, dialects, [*usage_fields, "reported_usd"]),
        "has_truncated_request": _build_truncated_request(compiler, dialects),
    }


def _build_unread_usage(compiler: RuleCompiler, dialects: Sequence[Dialect], profile: BatchProfile | None) -> str:
    """Return SQL for the record's non-zero usage and cost attributes that no rule of its dialect reads, or null."""
    keys_by_dialect = {dialect.name: set(_list_known_keys(dialect)) for dialect in dialects}
    general_keys = {key for dialect in dialects if not dialect.is_conditional for key in keys_by_dialect[dialect.name]}
    if profile:
        keys = sorted(key for key in profile.keys - general_keys if _is_usage_key(key))
        if not keys:
            return f"null::{_UNREAD_USAGE_TYPE}"
    # DuckDB's struct fields ignore case, and a sender controls these keys.
    if profile and len(keys) <= _MAX_PARSED_KEYS and all(_can_be_field(key, profile) for key in keys):
        values = {quote_literal(key): compiler.compile_value(ValueRule(key)) for key in keys}
        is_present = f"{build_coalesce(values.values())} is not null"
        entries = f"[{', '.join(f'struct_pack(key := {key}, text := {value})' for key, value in values.items())}]"
    else:
        is_present = "regexp_matches(attributes, '(?i)token|usage|cost|price')"
        is_candidate = (
            f"regexp_matches(key, {quote_literal(_CANDIDATE_KEY)})"
            f" and not regexp_matches(key, {quote_literal(gap_patterns.NON_USAGE_KEY)})"
            f" and not list_contains({_build_key_list(general_keys)}, key)"
        )
        entries = f"""list_transform(
            list_filter(json_keys(attributes), lambda key: {is_candidate}),
            lambda key: struct_pack(key, text := json_extract_string(attributes, '$.' || to_json(key))))"""
    cases = " ".join(
        f"when {quote_literal(dialect.name)} then {_build_key_list(keys_by_dialect[dialect.name])}"
        for dialect in compiler.conditional_dialects
    )
    dialect_keys = f"case dialect {cases} else [] end" if cases else "[]::varchar[]"
    serialized_count = f"regexp_extract(entry.text, {quote_literal(gap_patterns.SERIALIZED_USAGE)}, 1)"
    value = f"coalesce(try_cast(entry.text as double), try_cast({serialized_count} as double))"
    unread = f"""list_filter(
        list_transform({entries}, lambda entry: struct_pack(key := entry.key, value := {value})),
        lambda entry: entry.value > 0 and not list_contains({dialect_keys}, entry.key))"""
    return f"case when {is_present} then {unread} end::{_UNREAD_USAGE_TYPE}"


def _build_truncated_key(compiler: RuleCompiler, dialects: Sequence[Dialect], fields: Collection[str]) -> str:
    """Return SQL for the first attribute that a rule for one of `fields` parses as JSON and that is truncated."""
    checks = [
        f"case when {condition} and is_truncated_json({value}) then {quote_literal(str(source.key))} end"
        for condition, source, value in _iterate_json_sources(compiler, dialects, fields)
    ]
    return f"{build_coalesce(dict.fromkeys(checks))}::varchar"


def _build_truncated_request(compiler: RuleCompiler, dialects: Sequence[Dialect]) -> str:
    """Return SQL for whether a truncated model output names a tool request."""
    pattern = quote_literal(gap_patterns.TOOL_REQUEST)
    values = dict.fromkeys(value for _, _, value in _iterate_json_sources(compiler, dialects, ["requests"]))
    return (
        f"case when truncated_key is not null then regexp_matches(concat({', '.join(values) or 'null'}), {pattern}) end"
    )


def _iterate_json_sources(
    compiler: RuleCompiler, dialects: Sequence[Dialect], fields: Collection[str]
) -> Iterator[tuple[str, ValueRule, str]]:
    """Yield, for each attribute that is parsed as JSON, SQL for whether its dialect applies, its rule and its SQL."""
    for dialect in dialects:
        if dialect.is_conditional and dialect not in compiler.conditional_dialects:
            continue
        condition = f"dialect = {quote_literal(dialect.name)}" if dialect.is_conditional else "true"
        for field in fields:
            for rule in dialect.fields.get(field, ()):
                source = _get_json_source(rule, is_json=field == "arguments")
                if source and isinstance(source.key, str):
                    whole_value = ValueRule(source.key, source.event, when=source.when)
                    if value := compiler.compile_value(whole_value):
                        yield condition, source, value


def _get_json_source(rule: Rule, *, is_json: bool) -> ValueRule | None:
    match rule:
        case JsonListRule():
            return rule.source
        case ValueRule() if is_json or rule.path:
            return rule
        case str() if is_json:
            return ValueRule(rule)
    return None


def _can_be_field(key: str, profile: BatchProfile) -> bool:
    return key.isprintable() and (key == key.lower() or key.lower() not in profile.keys)


def _is_usage_key(key: str) -> bool:
    return bool(re.search(_CANDIDATE_KEY, key, re.ASCII)) and not re.search(gap_patterns.NON_USAGE_KEY, key)


def _list_known_keys(dialect: Dialect) -> Iterator[str]:
    yield from dialect.ignored_attributes
    for rules in dialect.fields.values():
        for rule in rules:
            source = _get_json_source(rule, is_json=True)
            if source and isinstance(source.key, str) and not source.event:
                yield source.key


def _build_key_list(keys: Collection[str]) -> str:
    return f"[{', '.join(quote_literal(key) for key in sorted(keys) if _is_usage_key(key))}]::varchar[]"
