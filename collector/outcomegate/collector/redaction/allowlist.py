"""Derives from the dialects what `drop_content` must preserve in each attribute."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from outcomegate.semconv.dialects import DIALECTS
from outcomegate.semconv.dialects.rules import (
    FIELD_TYPES,
    FieldType,
    IndexedListRule,
    JsonListRule,
    RecordField,
    Rule,
    ValueRule,
)
from outcomegate.semconv.patterns import TIMEOUT

_UNMASKABLE_FIELDS = {"provider", "request_model", "response_model", "service_tier", "wait_deadline"}
_EVENT_NAME_AS_BODY = r"^claude_code\.[a-z_]+$"


@dataclass
class PreservationRule:
    """What redaction preserves at one path of a value. It also applies inside lists and JSON-encoded strings."""

    children: dict[str, PreservationRule] = field(default_factory=dict)
    is_preserved: bool = False
    is_unmaskable: bool = False
    """A count, an amount or a model name, which `privacy.mask` must not change."""
    is_arguments: bool = False
    preserved_patterns: list[re.Pattern[str]] = field(default_factory=list)
    """Fixed messages that indicate a denial, an approval or a timeout."""

    def get_or_create_descendant(self, keys: Iterable[str]) -> PreservationRule:
        """Return the rule at the path `keys`, creating it if it is missing."""
        preservation = self
        for key in keys:
            preservation = preservation.children.setdefault(key, PreservationRule())
        return preservation


class AttributeAllowlist:
    """The preservation rules for attributes, log bodies and status messages."""

    def __init__(self) -> None:
        self._attributes = PreservationRule()
        self._indexed_rules: list[tuple[re.Pattern[str], PreservationRule]] = []
        self.body = PreservationRule(preserved_patterns=[re.compile(_EVENT_NAME_AS_BODY)])
        self.status_message = PreservationRule()
        for dialect in DIALECTS:
            self._add_condition(dialect.when)
            for field_name, rules in dialect.fields.items():
                for rule in rules:
                    self._add_rule(field_name, rule)
        self.status_message.preserved_patterns.append(re.compile(TIMEOUT))
        self.get_attribute_rule = lru_cache(maxsize=4096)(self._find_attribute_rule)

    def _find_attribute_rule(self, key: str) -> PreservationRule | None:
        indexed_rules = (preservation for pattern, preservation in self._indexed_rules if pattern.fullmatch(key))
        return self._attributes.children.get(key) or next(indexed_rules, None)

    def _add_rule(self, field_name: str, rule: Rule) -> None:
        match rule:
            case JsonListRule():
                self._add_condition(rule.source.when)
                self._add_condition(rule.source.unless)
                paths = [rule.id, rule.name, rule.where and rule.where[0]]
                for path in filter(None, paths):
                    self._get_or_create_rule(rule.source, rule.path, path).is_preserved = True
                if rule.content and field_name != "evaluations":
                    _add_content_rule(
                        self._get_or_create_rule(rule.source, rule.path, rule.content), rule.denial_pattern
                    )
            case IndexedListRule():
                content = PreservationRule()
                _add_content_rule(content, rule.denial_pattern)
                preserved = PreservationRule(is_preserved=True)
                for suffix, preservation in ((rule.id, preserved), (rule.name, preserved), (rule.content, content)):
                    if suffix:
                        self._indexed_rules.append(
                            (re.compile(re.escape(rule.prefix) + rule.index_pattern + re.escape(suffix)), preservation)
                        )
            case _:
                self._add_value_rule(field_name, ValueRule(rule) if isinstance(rule, str) else rule)

    def _add_value_rule(self, field_name: str, rule: ValueRule) -> None:
        if FIELD_TYPES[field_name] is FieldType.FLAG:
            self._add_condition(rule)
            return
        self._add_condition(rule.when)
        self._add_condition(rule.unless)
        preservation = self._get_or_create_rule(rule)
        if field_name == "arguments":
            preservation.is_arguments = True
        elif field_name == "error":
            preservation.preserved_patterns.append(re.compile(TIMEOUT))
        elif rule.replacement is None or "\\1" in rule.replacement:
            preservation.is_preserved = True
            is_numeric = FIELD_TYPES[field_name] in (FieldType.COUNT, FieldType.NUMBER)
            preservation.is_unmaskable |= is_numeric or field_name in _UNMASKABLE_FIELDS
        else:
            self._add_condition(rule)

    def _add_condition(self, rule: ValueRule | None) -> None:
        if rule is None:
            return
        self._add_condition(rule.when)
        self._add_condition(rule.unless)
        preservation = self._get_or_create_rule(rule)
        patterns = [f"^{re.escape(value)}$" for value in rule.value_map] if rule.value_map else [rule.pattern or ""]
        preservation.preserved_patterns += [re.compile(pattern) for pattern in patterns if pattern]

    def _get_or_create_rule(self, source: ValueRule, *paths: str | None) -> PreservationRule:
        keys = [
            quoted_key or bare_key
            for path in (source.path, *paths)
            for quoted_key, bare_key in _PATH_SEGMENT.findall(path or "")
        ]
        if isinstance(source.key, str):
            return self._attributes.get_or_create_descendant([source.key, *keys])
        if source.key is RecordField.EVENTS and keys[:1] == ["attributes"]:
            return self._attributes.get_or_create_descendant(keys[1:])
        root_rules = {RecordField.BODY: self.body, RecordField.STATUS_MESSAGE: self.status_message}
        return root_rules.get(source.key, PreservationRule()).get_or_create_descendant(keys)


_PATH_SEGMENT = re.compile(r'\."([^"]+)"|\.(\w+)')


def _add_content_rule(preservation: PreservationRule, denial_pattern: str | None) -> None:
    if denial_pattern:
        preservation.preserved_patterns.append(re.compile(denial_pattern))
    else:
        preservation.is_arguments = True
