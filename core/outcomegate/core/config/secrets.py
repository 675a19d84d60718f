"""Expands `${NAME}` environment variable references in settings, so that the policy file contains no secrets."""

import os
import re

from outcomegate.core.errors import UserError

_REFERENCE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)\}")


def expand_variables(text: str, setting: str) -> str:
    """Return `text` with each `${NAME}` expanded and each `$${NAME}` unescaped. Errors name `setting`.

    The result may be a secret: call this at the time of use, and neither store nor log it.
    """

    def get_replacement(reference: re.Match[str]) -> str:
        escaped, name = reference.groups()
        if escaped:
            return reference[0][1:]
        # A secret that was read from a file usually ends with a newline.
        if value := os.environ.get(name, "").rstrip("\r\n"):
            return value
        raise UserError(f"{setting} needs the environment variable {name}, which is not set or is empty")

    return _REFERENCE.sub(get_replacement, text)


def has_variable_reference(text: str) -> bool:
    """Return whether `text` contains an unescaped `${NAME}`."""
    return any(not escaped for escaped, _ in _REFERENCE.findall(text))
