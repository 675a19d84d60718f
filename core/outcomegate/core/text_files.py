"""Decodes user-supplied text files."""

import json

from outcomegate.core.errors import UserError


def get_encoding(content: bytes) -> str:
    """Return the Unicode encoding that the first bytes of `content` indicate, by default UTF-8."""
    return json.detect_encoding(content)


def decode_text(content: bytes, encoding: str | None = None, hint: str = "save the file as UTF-8") -> str:
    """Return `content` as text without its byte-order mark. `hint` is appended to the error for invalid bytes."""
    encoding = encoding or get_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        raise UserError(f"line {line}: not text in {encoding.upper().removesuffix('-SIG')}; {hint}") from None
