"""Drops the content of one value, or masks patterns in it. Equal inputs give equal outputs."""

import hmac
import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import re2

from outcomegate.collector.redaction.allowlist import PreservationRule
from outcomegate.semconv.redaction_tokens import REDACTION_TOKEN_PATTERN

DROPPED = "[dropped]"
_DIGITS_TO_LETTERS = str.maketrans("0123456789", "ghijklmnop")
_NUMBER_KEY = re.compile(r"(?i)tokens$|token_?count|(?<![a-z])(count|cost|ms|nano)$")
_EMPTY_RULE = PreservationRule()


def _build_redaction_token(kind: str, key: bytes, text: str) -> str:
    """Return the token for `text`. The hash is keyed, so that short values cannot be recovered by brute force."""
    digest = hmac.digest(key, text.encode(errors="replace"), "sha256")[:8]
    return f"[{kind}:{digest.hex().translate(_DIGITS_TO_LETTERS)}]"


def _transform_json_text(text: str, transform: Callable[[Any], Any]) -> str | None:
    """Return `text` with `transform` applied to its JSON value and its spacing preserved, or None if it is not JSON."""
    if text.lstrip()[:1] in ("{", "[", '"'):
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            if (transformed := transform(value)) == value:
                return text
            has_spaces = text.partition('":')[2].startswith(" ")
            dumped = json.dumps(transformed, ensure_ascii=False, separators=None if has_spaces else (",", ":"))
            return dumped.encode(errors="replace").decode()
    return None


def _to_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


class Dropper:
    """Drops content, except for the tool arguments named in `preserved_arguments`."""

    def __init__(self, key: bytes, preserved_arguments: Collection[str]) -> None:
        self._key = key
        self._preserved_arguments = preserved_arguments

    def drop_content(self, value: Any, rule: PreservationRule, in_arguments: bool = False) -> Any:
        """Return what `rule` preserves of `value`. Argument names are preserved, and their values become tokens."""
        if rule.is_preserved or value in (None, "") or isinstance(value, bool):
            return value
        redacted = self._drop_unpreserved(value, rule, in_arguments or rule.is_arguments)
        for pattern in rule.preserved_patterns:
            if (match := pattern.search(_to_text(value))) and not pattern.search(_to_text(redacted)):
                return match[0]
        return redacted

    def _drop_unpreserved(self, value: Any, rule: PreservationRule, in_arguments: bool) -> Any:
        if isinstance(value, str):
            if re.fullmatch(REDACTION_TOKEN_PATTERN, value):
                return value
            has_nested_rules = rule.children or rule.is_arguments
            if has_nested_rules and (
                text := _transform_json_text(value, lambda inner: self._drop_unpreserved(inner, rule, in_arguments))
            ):
                return text
        elif isinstance(value, list) and rule.children:
            return [self._drop_unpreserved(item, rule, in_arguments) for item in value]
        elif isinstance(value, dict) and (rule.children or rule.is_arguments):
            return {
                name: item
                if rule.is_arguments and name in self._preserved_arguments
                else self.drop_content(item, rule.children.get(name, _EMPTY_RULE), in_arguments)
                for name, item in value.items()
                if in_arguments or name in rule.children
            }
        return (
            _build_redaction_token("dropped", self._key, json.dumps(value, sort_keys=True)) if in_arguments else DROPPED
        )


class Masker:
    """Replaces matches of the RE2 `patterns` with redaction tokens."""

    def __init__(self, key: bytes, patterns: Sequence[str]) -> None:
        options = re2.Options()
        options.longest_match = True
        self._key = key
        self._pattern = re2.compile(
            "|".join(f"(?:{pattern})" for pattern in (REDACTION_TOKEN_PATTERN, *patterns)), options
        )
        self._mask_text_cached = lru_cache(maxsize=2**14)(self._mask_text)

    def mask(self, value: Any, name: str = "") -> Any:
        """Return `value` with every match replaced, recursively. `name` is its key in a JSON object."""
        if isinstance(value, str):
            return self._mask_text_cached(value) if len(value) < 100 else self._mask_text(value)
        if isinstance(value, list):
            return [self.mask(item, name) for item in value]
        if isinstance(value, dict):
            return {self.mask(key): self.mask(item, key) for key, item in value.items()}
        if type(value) is int and not _NUMBER_KEY.search(name) and (masked := self.mask(str(value))) != str(value):
            return masked
        return value

    def _mask_text(self, text: str) -> str:
        # JSON is masked value by value, since escapes hide text and a mask could break its syntax. A pattern may
        # also span a key and its value, so the result is searched again as a whole, except for unquoted numbers.
        masked_json = _transform_json_text(text, self.mask)
        encodable = (masked_json or text).encode(errors="replace").decode()
        return str(
            self._pattern.sub(lambda match: self._replace_match(match.group(), masked_json is not None), encodable)
        )

    def _replace_match(self, matched_text: str, is_in_json: bool) -> str:
        if (
            not matched_text
            or re.fullmatch(REDACTION_TOKEN_PATTERN, matched_text)
            or (is_in_json and '"' not in matched_text)
        ):
            return matched_text
        return _build_redaction_token("masked", self._key, matched_text)
