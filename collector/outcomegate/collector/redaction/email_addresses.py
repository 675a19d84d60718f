"""Masks e-mail addresses in the text that `drop_content` preserves."""

import re
from collections.abc import Collection
from typing import Any

from outcomegate.collector.redaction.values import Masker

_AT_SIGN = re.compile(r"@|%40|\\u0040")  # Literal, URL-encoded or JSON-escaped.
_DOMAIN = r"(?:[\pL\pM\pN_-]+\.)+(?:xn--[a-z0-9-]+|\pL[\pL\pM]+)"  # RE2 syntax.
_ADDRESS = rf"[\pL\pN_][\pL\pM\pN._%+'-]*(?:{_AT_SIGN.pattern}){_DOMAIN}"
_VERSION_SUFFIX = re.compile(r"@v?\d+\.\d+[.-]")


class EmailMasker(Masker):
    """Masks e-mail addresses, except in `exempt_arguments` and in versions such as `agent@1.2.0-rc.final`."""

    def __init__(self, key: bytes, exempt_arguments: Collection[str]) -> None:
        super().__init__(key, [_ADDRESS])
        self._exempt_arguments = exempt_arguments

    def mask(self, value: Any, name: str = "") -> Any:
        """Return `value` with a redaction token for each address. `name` is its key in a JSON object."""
        if name in self._exempt_arguments or isinstance(value, int):
            return value
        if isinstance(value, str) and not _AT_SIGN.search(value):
            return value
        return super().mask(value, name)

    def _replace_match(self, matched_text: str, is_in_json: bool) -> str:
        return (
            matched_text if _VERSION_SUFFIX.search(matched_text) else super()._replace_match(matched_text, is_in_json)
        )
