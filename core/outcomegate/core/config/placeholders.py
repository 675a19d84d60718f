"""Parses `{name}` placeholders in verifier settings. `{{name}}` is a literal `{name}`."""

import re

_NAME = r"[^\W\d][\w.-]*"
_PLACEHOLDER = re.compile(rf"\{{(\{{{_NAME}\}})\}}|(?<!\$)\{{({_NAME})\}}")


def split_placeholders(text: str) -> tuple[list[str], list[str]]:
    """Return the literal segments of `text`, and the placeholder names between them."""
    leading_text, *groups = _PLACEHOLDER.split(text)
    literals, names = [leading_text], []
    for escaped, name, following_text in zip(groups[::3], groups[1::3], groups[2::3], strict=True):
        if name:
            names.append(name)
            literals.append(following_text)
        else:
            literals[-1] += escaped + following_text
    return literals, names


def has_placeholder(text: str) -> bool:
    """Return whether `text` contains an unescaped placeholder."""
    return bool(split_placeholders(text)[1])
