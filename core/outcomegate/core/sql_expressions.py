"""Builds SQL expressions from Python values, for the models that are generated from the dialects and the policy."""

import re
from collections.abc import Iterable


def quote_literal(text: str) -> str:
    """Return a SQL string expression for `text`, which may contain quotes and NUL characters."""
    return " || chr(0) || ".join("'" + segment.replace("'", "''") + "'" for segment in text.split("\0"))


def quote_json_pointer(key: str) -> str:
    """Return a SQL literal with the JSON pointer to the top-level `key`."""
    return quote_literal("/" + key.replace("~", "~0").replace("/", "~1"))


def build_glob_match(expression: str, globs: Iterable[str]) -> str:
    """Return a SQL condition that `expression` matches one of `globs`, which may contain `*` and `?`."""
    patterns = [re.escape(glob).replace(r"\*", ".*").replace(r"\?", ".") for glob in globs]
    return f"regexp_full_match({expression}, {quote_literal('|'.join(patterns))}, 's')" if patterns else "false"


def build_coalesce(expressions: Iterable[str | None]) -> str:
    """Return a SQL `coalesce` of the `expressions` that are not None."""
    return f"coalesce({', '.join(filter(None, expressions)) or 'null'})"


def quote_identifier(name: str) -> str:
    """Return `name` as a quoted SQL identifier."""
    return '"' + name.replace('"', '""') + '"'
