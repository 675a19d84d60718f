"""Compiles one dialect rule, or all rules for one field, to a SQL expression."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from outcomegate.core.sql_expressions import build_coalesce, quote_identifier, quote_json_pointer, quote_literal
from outcomegate.semconv.dialects.rules import (
    Dialect,
    IndexedListRule,
    JsonListRule,
    RecordField,
    Rule,
    ValueRule,
)

_RECORD_COLUMNS = {
    RecordField.NAME: "record_name",
    RecordField.STATUS_MESSAGE: "status_message",
    RecordField.ATTRIBUTES: "attributes",
    RecordField.EVENTS: "events",
    RecordField.BODY: "body",
}
_PARSED_EVENTS = """from_json(events, '[{"name": "VARCHAR", "attributes": "JSON"}]')"""


@dataclass(frozen=True)
class BatchProfile:
    """What a batch of records contains. A rule that needs anything else finds no value, and is not compiled."""

    keys: frozenset[str]
    scopes: frozenset[str]
    has_events: bool
    has_logs: bool


class RuleCompiler:
    """Compiles rules to SQL, or to None where they can find nothing. It collects their keys for one JSON parse."""

    def __init__(self, dialects: Sequence[Dialect], profile: BatchProfile | None, *, is_resource: bool = False) -> None:
        self._profile = profile
        self._is_resource = is_resource
        self._keys: set[str] = set()
        self._unconditional_dialects = [dialect for dialect in dialects if not dialect.is_conditional]
        self.conditional_dialects = [] if is_resource else [dialect for dialect in dialects if self._may_apply(dialect)]

    def build_parse_expression(self, column: str) -> str:
        """Return SQL that parses the JSON in `column` into a struct of the keys that the compiled rules use."""
        structure = json.dumps(dict.fromkeys(sorted(self._keys), "VARCHAR"))
        return f"from_json({column}, {quote_literal(structure)})" if self._keys else "null"

    def compile_field(self, field: str) -> str | None:
        """Return SQL for the first value that a rule for `field` finds, trying the record's dialect first."""
        cases = " ".join(
            f"when {quote_literal(dialect.name)} then {build_coalesce(values)}"
            for dialect in self.conditional_dialects
            if (values := self._compile_rules(field, [dialect]))
        )
        values = [f"case dialect {cases} end"] if cases else []
        values += self._compile_rules(field, self._unconditional_dialects)
        return build_coalesce(values) if values else None

    def compile_value(self, rule: ValueRule) -> str | None:
        """Return SQL for the text that `rule` finds."""
        condition = self.compile_value(rule.when) if rule.when else "true"
        if not condition or not (value := self._compile_source(rule)):
            return None
        if rule.path:
            value = f"json_text({value}, {quote_literal(rule.path)})"
        pattern = quote_literal(rule.pattern or "")
        if rule.pattern and rule.replacement and "\\1" in rule.replacement:
            prefix, suffix = map(quote_literal, rule.replacement.split("\\1"))
            value = f"{prefix} || nullif(regexp_extract({value}, {pattern}, 1), '') || {suffix}"
        elif rule.pattern or rule.replacement:
            matches = f"regexp_matches({value}, {pattern})" if rule.pattern else f"{value} is not null"
            value = f"case when {matches} then {quote_literal(rule.replacement) if rule.replacement else value} end"
        if rule.value_map:
            cases = (f"when {quote_literal(old)} then {quote_literal(new)}" for old, new in rule.value_map.items())
            value = f"case {value} {' '.join(cases)} end"
        if rule.when:
            value = f"case when {condition} is not null then {value} end"
        if rule.unless and (exception := self.compile_value(rule.unless)):
            value = f"case when {exception} is null then {value} end"
        return value

    def _may_apply(self, dialect: Dialect) -> bool:
        if dialect.when or not dialect.scope:
            return bool(dialect.when)
        return self._profile is None or any(re.match(dialect.scope, scope) for scope in self._profile.scopes)

    def _compile_rules(self, field: str, dialects: Iterable[Dialect]) -> list[str]:
        rules = (rule for dialect in dialects for rule in dialect.fields.get(field, ()))
        return [sql for rule in rules if (sql := self._compile_rule(rule))]

    def _compile_rule(self, rule: Rule) -> str | None:
        match rule:
            case JsonListRule():
                return self._compile_json_list(rule)
            case IndexedListRule():
                is_absent = self._profile and not any(key.startswith(rule.prefix) for key in self._profile.keys)
                return None if is_absent else _compile_indexed_list(rule)
        return self.compile_value(ValueRule(rule) if isinstance(rule, str) else rule)

    def _compile_source(self, rule: ValueRule) -> str | None:
        profile = self._profile
        if self._is_resource and (rule.event or isinstance(rule.key, RecordField)):
            return None
        if profile and not profile.has_events and (rule.event or rule.key is RecordField.EVENTS):
            return None
        if isinstance(rule.key, RecordField):
            is_absent = profile and not profile.has_logs and rule.key in (RecordField.BODY, RecordField.ATTRIBUTES)
            return None if is_absent else _RECORD_COLUMNS[rule.key]
        if rule.event:
            event = f"list_filter({_PARSED_EVENTS}, lambda event: event.name = {quote_literal(rule.event)})[1]"
            value = f"json_extract_string({event}.attributes, {quote_json_pointer(rule.key)})"
            return f"case when contains(events, {quote_literal(json.dumps(rule.event))}) then {value} end"
        if profile and rule.key not in profile.keys:
            return None
        self._keys.add(rule.key)
        return f"nullif(parsed.{quote_identifier(rule.key)}, '')"

    def _compile_json_list(self, rule: JsonListRule) -> str | None:
        if not (source := self.compile_value(rule.source)):
            return None
        paths = [path for path in (rule.where and rule.where[0], rule.id, rule.name, rule.content) if path]
        items = f"json_extract(source, {quote_literal(rule.path)})" if rule.path else "[source::json]"
        path_list = ", ".join(map(quote_literal, paths))
        fields = f"list_transform({items}, lambda item: json_extract_string(item, [{path_list}]))"
        if rule.where:
            fields = f"list_filter({fields}, lambda fields: fields[1] = {quote_literal(rule.where[1])})"
        call = _build_call(rule, lambda path: f"fields[{paths.index(path) + 1}]")
        calls = _bind_value(f"list_transform({fields}, lambda fields: {call})", "calls", "nullif(calls, [])")
        return _bind_value(source, "source", f"case when json_valid(source) then {calls} end")


def _bind_value(value: str, name: str, expression: str) -> str:
    """Return SQL for `expression` with `name` bound to `value`. In a `case`, DuckDB recomputes repeated SQL."""
    return f"list_transform([{value}], lambda {name}: {expression})[1]"


def _compile_indexed_list(rule: IndexedListRule) -> str:
    pattern = f'"({re.escape(rule.prefix)}{rule.index_pattern}){re.escape(rule.name or rule.id or "")}":'
    call = _build_call(rule, lambda suffix: f"attribute_map[prefix || {quote_literal(suffix)}]")
    calls = f"list_transform(regexp_extract_all(attributes, {quote_literal(pattern)}, 1), lambda prefix: {call})"
    attribute_map = """from_json(attributes, '"MAP(VARCHAR, VARCHAR)"')"""
    is_present = " and ".join(
        f"regexp_matches(attributes, {quote_literal(required)})" for required in (f"{re.escape(rule.prefix)}.", pattern)
    )
    return f"case when {is_present} then {_bind_value(attribute_map, 'attribute_map', calls)} end"


def _build_call(rule: JsonListRule | IndexedListRule, build_lookup: Callable[[str], str]) -> str:
    call_id, name, content = (
        f"nullif({build_lookup(key)}, '')" if key else "null::varchar" for key in (rule.id, rule.name, rule.content)
    )
    if rule.denial_pattern:
        content = f"case when regexp_matches({content}, {quote_literal(rule.denial_pattern)}) then 'denied' end"
    return f"struct_pack(id := {call_id}, name := {name}, content := {content})"
