"""The rule types with which a dialect maps a span or log record to normalized fields."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto


class RecordField(Enum):
    """A field of a span or log record, as opposed to one of its attributes."""

    NAME = auto()
    """A span's name, or a log record's event name."""
    STATUS_MESSAGE = auto()
    ATTRIBUTES = auto()
    EVENTS = auto()
    BODY = auto()


@dataclass(frozen=True)
class ValueRule:
    """Extracts one value, or null. The options apply in the order of the fields, and an empty string is null."""

    key: str | RecordField
    """The attribute or record field to read."""
    event: str | None = None
    """Reads the attribute from the first span event with this name."""
    path: str | None = None
    """A JSON path into the value."""
    pattern: str | None = None
    """A regular expression that must match somewhere in the value."""
    replacement: str | None = None
    r"""The result, instead of the value. `\1` is the first group of `pattern`."""
    value_map: Mapping[str, str] | None = None
    """Maps the value to the result. An unlisted value gives null."""
    when: ValueRule | None = None
    """The result is null unless this rule extracts a value."""
    unless: ValueRule | None = None
    """The result is null if this rule extracts a value."""


@dataclass(frozen=True)
class JsonListRule:
    """Extracts a list of calls from a JSON value. `id`, `name` and `content` are JSON paths into each item."""

    source: ValueRule
    """The rule that extracts the JSON value."""
    path: str | None
    """A JSON path with wildcards that selects the items. If None, the value is the only item."""
    id: str | None = None
    name: str | None = None
    content: str | None = None
    where: tuple[str, str] | None = None
    """A filter on the items: a JSON path, and the string that it must select."""
    denial_pattern: str | None = None
    """A regular expression that matches the content of a denied call."""


@dataclass(frozen=True)
class IndexedListRule:
    """Extracts a list of calls from indexed attributes such as `tool_calls.0.name`.

    An attribute's key is `prefix`, a match of `index_pattern`, and the suffix `id`, `name` or `content`.
    """

    prefix: str
    """The literal start of the keys, before any index."""
    index_pattern: str
    """A regular expression for the text between `prefix` and the suffix."""
    id: str | None = None
    name: str | None = None
    content: str | None = None
    denial_pattern: str | None = None
    """A regular expression that matches the content of a denied call."""


Rule = str | ValueRule | JsonListRule | IndexedListRule
"""A string is shorthand for `ValueRule(key)`."""


class FieldType(Enum):
    """The type of a normalized field. A FLAG is true if any of its rules extracts a value."""

    TEXT = auto()
    COUNT = auto()
    NUMBER = auto()
    FLAG = auto()
    CALLS = auto()


FIELD_TYPES: Mapping[str, FieldType] = {
    # agent, model, tool, request (to a provider), denial, tool_request, step (any other GenAI work) or ignored
    "role": FieldType.TEXT,
    "operation": FieldType.TEXT,
    "agent_name": FieldType.TEXT,
    "elapsed_ms": FieldType.NUMBER,
    "error": FieldType.TEXT,
    "exception": FieldType.TEXT,
    "interrupted": FieldType.FLAG,
    "conversation_id": FieldType.TEXT,
    "session_id": FieldType.TEXT,
    "trial_id": FieldType.TEXT,
    "task_id": FieldType.TEXT,
    "test_case": FieldType.TEXT,
    "variant": FieldType.TEXT,
    "agent_version": FieldType.TEXT,
    # Resource attributes, where a span carries them instead.
    "span_service": FieldType.TEXT,
    "span_version": FieldType.TEXT,
    "span_environment": FieldType.TEXT,
    "completion": FieldType.TEXT,
    "wait_owner": FieldType.TEXT,
    "wait_deadline": FieldType.TEXT,
    "skill": FieldType.TEXT,
    "provider": FieldType.TEXT,
    "request_model": FieldType.TEXT,
    "response_model": FieldType.TEXT,
    "response_id": FieldType.TEXT,
    "service_tier": FieldType.TEXT,
    "input_tokens": FieldType.COUNT,
    "output_tokens": FieldType.COUNT,
    "total_tokens": FieldType.COUNT,
    "cache_read_tokens": FieldType.COUNT,
    "cache_write_tokens": FieldType.COUNT,
    "cache_write_5m_tokens": FieldType.COUNT,
    "cache_write_1h_tokens": FieldType.COUNT,
    "reasoning_tokens": FieldType.COUNT,
    "input_omits_cache": FieldType.FLAG,
    "output_omits_reasoning": FieldType.FLAG,
    "output_repeats_reasoning": FieldType.FLAG,
    # An agent's total also includes its earlier invocations.
    "is_cumulative": FieldType.FLAG,
    "reported_usd": FieldType.NUMBER,
    # This record takes precedence over duplicate records of the same call.
    "authoritative": FieldType.FLAG,
    "requests_tool": FieldType.FLAG,
    "requests": FieldType.CALLS,
    "answers": FieldType.CALLS,
    "decisions": FieldType.CALLS,
    "evaluations": FieldType.CALLS,
    "tool": FieldType.TEXT,
    "tool_call_id": FieldType.TEXT,
    "arguments": FieldType.TEXT,
    "idempotency_key": FieldType.TEXT,
    "denied": FieldType.FLAG,
    # The tool span only requests approval; the tool did not run.
    "awaits_approval": FieldType.FLAG,
    "hands_off": FieldType.FLAG,
}

RESOURCE_FIELDS = frozenset(
    {"trial_id", "task_id", "test_case", "variant", "agent_version", "completion", "wait_owner", "wait_deadline"}
    | {"conversation_id", "session_id", "idempotency_key", "denied"}
)
"""The fields that are also read from the resource, by the attribute rules of unconditional dialects."""


@dataclass(frozen=True)
class Dialect:
    """The rules for one emitter. A dialect with `scope` or `when` takes precedence over the unconditional ones."""

    name: str
    fields: Mapping[str, Sequence[Rule]] = field(default_factory=dict)
    """For each key of FIELD_TYPES, the rules to try in order."""
    scope: str | None = None
    """Selects the dialect if this regular expression matches the start of the instrumentation scope's name."""
    when: ValueRule | None = None
    """Selects the dialect if this rule extracts a value, regardless of `scope`."""
    read_only_tools: Sequence[str] = ()
    """Built-in tools that only read. `*` matches any text."""
    internal_tools: Sequence[str] = ()
    """The framework's internal tools, which have no external effect. `*` matches any text."""
    ignored_attributes: Sequence[str] = ()
    """Attributes that look like usage or cost and add nothing to the fields, so that they are no gap."""

    @property
    def is_conditional(self) -> bool:
        """Whether the dialect applies only to the records that `scope` or `when` selects."""
        return bool(self.scope or self.when)
