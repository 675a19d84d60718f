"""Binds a target's values and the environment's secrets into a verifier's settings, and masks secrets in text."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

from outcomegate.core.config.placeholders import split_placeholders
from outcomegate.core.config.secrets import expand_variables
from outcomegate.semconv.redaction_tokens import REDACTION_TOKEN_PATTERN

NAME_SEPARATOR = r"\.|__"
"""Separates the keys in the name of a nested argument: `order.id` or `order__id`."""
_MIN_FRAGMENT_LENGTH = 4
_REDACTED_VALUE = re.compile(
    rf"{REDACTION_TOKEN_PATTERN}|(?i:\[redacted\]|<redacted>|__redacted__)|\[Scrubbed due to |^\*{{3,}}$"
)
"""Matches the replacement text of `[privacy]` rules, and that of instrumentations and Collectors."""


class UnavailableError(Exception):
    """A check has no verdict. The message gives the reason."""


@dataclass(frozen=True)
class BoundValues:
    """The values of one target that a verifier's settings can refer to by name."""

    identifiers: Mapping[str, str | None]
    """The ids and names of the trial and the call. They take precedence over arguments of the same name."""
    arguments_json: str | None = None

    @cached_property
    def values_by_name(self) -> dict[str, Any]:
        """The identifiers, each top-level argument, and the whole `arguments` value."""
        arguments = json.loads(self.arguments_json or "null")
        identifiers = {name: value for name, value in self.identifiers.items() if value is not None}
        return {"arguments": arguments} | (arguments if isinstance(arguments, dict) else {}) | identifiers

    def get_value(self, name: str) -> str | bool | int | float:
        """Return the value of `name`, with a list or an object as JSON text.

        Raises UnavailableError if the value is missing, null or redacted.
        """
        raw_value: Any = self.values_by_name.get(name)
        if name not in self.values_by_name:
            raw_value = self.values_by_name
            for key in re.split(NAME_SEPARATOR, name):
                raw_value = raw_value.get(key) if isinstance(raw_value, dict) else None
        if raw_value is None:
            raise UnavailableError(f"no value for {name!r}: {self._describe_available_names()}")
        is_scalar = isinstance(raw_value, str | bool | int | float)
        value: str | bool | int | float = raw_value if is_scalar else json.dumps(raw_value, ensure_ascii=False)
        if isinstance(value, str) and _REDACTED_VALUE.search(value):
            raise UnavailableError(f"the value of {name!r} was dropped or masked before it was stored: see [privacy]")
        return value

    def get_text(self, name: str) -> str:
        """Return `get_value(name)` as text. Raises UnavailableError if it is empty."""
        value = self.get_value(name)
        if value == "":
            raise UnavailableError(f"the value of {name!r} is empty")
        return value if isinstance(value, str) else json.dumps(value)

    def _describe_available_names(self) -> str:
        if "tool" in self.identifiers and self.arguments_json is None:
            return "the call's arguments were not recorded"
        names = sorted(name for name, value in self.values_by_name.items() if value is not None)
        return f"the available names are {', '.join(names)}"


class SecretMasker:
    """Collects the secrets that a verifier uses, and masks them in text that is stored or logged."""

    def __init__(self) -> None:
        self._secrets: set[str] = set()

    def expand_secrets(self, text: str, setting: str) -> str:
        """Return `text` with each `${NAME}` expanded, and register the values. Errors name `setting`."""
        for reference in re.findall(r"(?<!\$)\$\{\w+\}", text):
            self.add_secret(expand_variables(reference, setting))
        return expand_variables(text, setting)

    def add_secret(self, secret: str) -> None:
        """Register `secret`, its URL components and their encoded forms, since a driver's error may quote any."""
        fragments = re.split(r"[\s@:/?#&=;]+", re.sub(r"^[\w+]+://", "", secret))
        long_fragments = [fragment for fragment in fragments if len(fragment) >= _MIN_FRAGMENT_LENGTH]
        passwords = re.findall(r"://[^/:]*:(.+)@", secret)
        for text in (secret, *passwords, *long_fragments):
            self._secrets |= {text, unquote(text), ascii(text)[1:-1], json.dumps(text)[1:-1]}
            with suppress(UnicodeEncodeError):
                self._secrets.add(quote(text, safe=""))

    def add_url_credentials(self, url: str) -> None:
        """Register the password and the credential query parameters of `url`."""
        for groups in re.findall(r"://[^/:]*:(.+)@|(?i:password|pwd|token|key|secret)=([^&;]+)", url):
            self.add_secret("".join(groups))

    def mask_secrets(self, text: str) -> str:
        """Return `text` with each registered secret replaced by `***`."""
        if not self._secrets:
            return text
        # An alternation takes its first match, so a secret must come before its own fragments.
        pattern = "|".join(map(re.escape, sorted(self._secrets, key=len, reverse=True)))
        return re.sub(pattern, "***", text, flags=re.IGNORECASE)


class Template:
    """A setting with `{name}` and `${SECRET}` placeholders. Substituted text is never scanned for placeholders."""

    def __init__(self, text: str, setting: str, masker: SecretMasker) -> None:
        literals, self.names = split_placeholders(text)
        self.prefix, *self._suffixes = (masker.expand_secrets(literal, setting) for literal in literals)

    def render_text(self, values: BoundValues, encode: Callable[[str], str] = str) -> str:
        """Return the setting with each `{name}` replaced by its text in `values`, passed through `encode`."""
        return self.prefix + "".join(
            encode(values.get_text(name)) + suffix for name, suffix in zip(self.names, self._suffixes, strict=True)
        )
