"""Parses JSON, JSON lines and YAML case files into the same built-in types."""

import json
import re
from collections import Counter
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any, Self

import yaml

from outcomegate.core.errors import UserError
from outcomegate.core.text_files import decode_text

_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
CASE_FILE_SUFFIXES = (".json", ".yaml", ".yml", *_JSON_LINES_SUFFIXES)
_MAX_FILE_BYTES = 16 * 2**20
_SYNTAX_HINTS = {
    r"(?m)^```": "remove the Markdown code fence",
    "\u00a0": "replace the no-break space with an ASCII space",
    "[\u201c\u201d]": "replace the curly quotes with straight ones",
    r"(?m)^\s*(//|/\*)": "remove the comment",
}


class FloatLiteral(float):
    """A float that retains its source text, because the ids 1.10 and 1.1 differ."""

    source_text: str

    @classmethod
    def from_source(cls, source_text: str) -> Self:
        """Return the float that `source_text` denotes."""
        number = cls(source_text)
        number.source_text = source_text
        return number


class _CaseLoader(yaml.SafeLoader):
    """Resolves only JSON's types implicitly, so that 007, no and 2027-01-31 remain strings."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def compose_scalar_node(self, anchor: Any) -> yaml.ScalarNode:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if event.tag == "!":  # YAML would parse the negation in `! grep ...` as a tag and discard it.
            raise ValueError(f"line {event.start_mark.line + 1}: put quotes around text that begins with !")
        return super().compose_scalar_node(anchor)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        location = f" in the mapping at line {node.start_mark.line + 1}"
        _reject_duplicate_keys((str(key.value) for key, _ in node.value), location)
        return node


for _tag, _pattern in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]*",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?",
    "merge": "<<",
}.items():
    _CaseLoader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_pattern})$"), None)
_CaseLoader.add_constructor("tag:yaml.org,2002:float", lambda _, node: FloatLiteral.from_source(node.value))


def read_documents(path: Path) -> list[Any]:
    """Return the documents in the file at `path`: one for JSON, any number for YAML and JSON lines."""
    with path.open("rb") as file:
        content = file.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise UserError(f"{path}: the case file exceeds the limit of {_MAX_FILE_BYTES // 2**20} MiB")
    try:
        text = re.sub(r"\r\n?", "\n", decode_text(content))
        if not text.strip():
            return []
        if path.suffix.lower() == ".json":
            return [_parse_json(text)]
        if path.suffix.lower() in _JSON_LINES_SUFFIXES:
            if re.match(r"\s*\[\s*\n", text):
                raise ValueError("the file is one JSON array, not JSON lines; rename it to end in .json")
            return [_parse_json(line, index) for index, line in enumerate(text.split("\n")) if line.strip()]
        return [document for document in yaml.load_all(text, _CaseLoader) if document is not None]
    except yaml.MarkedYAMLError as error:
        position = error.problem_mark
        location = f" at line {position.line + 1}, column {position.column + 1}" if position else ""
        hint = _find_syntax_hint(text, position.line + 1 if position else 0)
        if repr("\t") in str(error.problem):
            hint = "; use spaces, not tabs"
        raise UserError(f"{path}: not valid YAML{location}: {error.problem}{hint}") from None
    except yaml.YAMLError as error:
        raise UserError(f"{path}: not valid YAML: {str(error).splitlines()[0]}") from None
    except (ValueError, UserError) as error:
        raise UserError(f"{path}: {error}") from None
    except RecursionError:
        raise UserError(f"{path}: the document is nested too deeply") from None


def _parse_json(text: str, line_offset: int = 0) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_build_object, parse_float=FloatLiteral.from_source)
    except json.JSONDecodeError as error:
        location = f"line {line_offset + error.lineno}, column {error.colno}"
        raise ValueError(f"not valid JSON at {location}: {error.msg}{_find_syntax_hint(text, error.lineno)}") from None


def _find_syntax_hint(text: str, line_number: int) -> str:
    """Return a message suffix for a common syntax error on `line_number` or the line before it, or an empty string."""
    context = "\n".join(text.split("\n")[max(line_number - 2, 0) : line_number])
    return next((f"; {hint}" for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, context)), "")


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    _reject_duplicate_keys(key for key, _ in pairs)
    return dict(pairs)


def _reject_duplicate_keys(keys: Iterable[Hashable], location: str = "") -> None:
    for key, count in Counter(keys).items():
        if count > 1:
            raise ValueError(f"duplicate key {key!r}{location}")
