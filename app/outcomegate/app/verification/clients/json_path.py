"""Evaluates the `json_path` and `count_path` settings with python-jsonpath."""

import json
from typing import Any, NamedTuple

from jsonpath import JSONPath, JSONPathEnvironment, JSONPathMatch
from jsonpath.selectors import IndexSelector, JSONPathSelector, NameSelector, WildcardSelector

from outcomegate.app.verification.clients.binding import UnavailableError
from outcomegate.core.config.verifiers import JSON_PATH_STEP

_ENVIRONMENT = JSONPathEnvironment(strict=True)


class ItemList(NamedTuple):
    """The first list on a JSON path, which is the one that a service paginates."""

    items: list[Any] | None
    """None if the path contains no list."""
    envelopes: list[dict[str, Any]]
    """The objects that enclose the list, outermost first."""
    selected_index: int | None = None
    """The index that the path selects from the list, or None if it selects the whole list."""


class JsonPath:
    """A compiled path of keys, indexes and `[*]`, such as `refunds[*].status`."""

    def __init__(self, text: str) -> None:
        self._text = text
        query = _ENVIRONMENT.compile(_normalize_path(text))
        assert isinstance(query, JSONPath)
        self._selectors = [selector for segment in query.segments for selector in segment.selectors]

    def find_value(self, document: Any) -> Any:
        """Return the value at this path in `document`: a list if the path has `[*]`, and None if it is absent.

        Only a null or an index out of range means absent. JSONPath also skips a missing key and a value of the wrong
        type, but those raise UnavailableError here: a response with an unexpected schema must not give `failed`.
        """
        values = [document]
        for selector in self._selectors:
            parents = [value for value in values if value is not None]
            if not all(_is_applicable(selector, parent) for parent in parents):
                raise UnavailableError(f"the response has no value at {self._text}")
            values = [match.obj for parent in parents for match in selector.resolve(_StreamingMatch.wrap_value(parent))]
        has_wildcard = any(isinstance(selector, WildcardSelector) for selector in self._selectors)
        return values if has_wildcard else next(iter(values), None)

    def find_item_list(self, document: Any) -> ItemList:
        """Return the first list on this path in `document`, with the objects that enclose it."""
        value, envelopes, selected_index = document, [], None
        for selector in self._selectors:
            if not isinstance(value, dict):
                selected_index = selector.index if isinstance(selector, IndexSelector) else None
                break
            envelopes.append(value)
            value = value.get(selector.name) if isinstance(selector, NameSelector) else None
        if isinstance(value, dict) and not envelopes:
            envelopes.append(value)
        return ItemList(value if isinstance(value, list) else None, envelopes, selected_index)


class _StreamingMatch(JSONPathMatch):
    """A match that does not retain its children, which would take hundreds of bytes for each item of a list."""

    @classmethod
    def wrap_value(cls, value: Any) -> JSONPathMatch:
        return cls(filter_context={}, obj=value, parent=None, path="$", parts=(), root=value)

    def add_child(self, *children: JSONPathMatch) -> None:
        pass


def _normalize_path(text: str) -> str:
    """Return `text` in RFC 9535 bracket notation. A setting may omit `$`, and need not quote a key like `@id`."""
    selectors = [
        "*" if index == "*" else int(index) if index else json.dumps(key or quoted_key, ensure_ascii=False)
        for key, index, quoted_key in JSON_PATH_STEP.findall(text.removeprefix("$"))
    ]
    return "$" + "".join(f"[{selector}]" for selector in selectors)


def _is_applicable(selector: JSONPathSelector, value: Any) -> bool:
    if isinstance(selector, NameSelector):
        return isinstance(value, dict) and selector.name in value
    return isinstance(value, list)
