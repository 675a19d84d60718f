"""Loads the policy file, with error messages that name the invalid key or line."""

import re
import tomllib
from pathlib import Path

from pydantic import PrivateAttr, ValidationError

from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.config.export_settings import ExportSettings
from outcomegate.core.config.schedules import ScheduleSettings
from outcomegate.core.config.server_settings import ServerSettings
from outcomegate.core.config.verifiers import VerifierSettings
from outcomegate.core.errors import UserError
from outcomegate.core.text_files import decode_text

_SYNTAX_HINTS = {
    r"^```": "delete the code fence",
    r"[\u00a0\u200b\u202f\u3000]": "the line has a no-break or invisible space; type it again",
    r"[\u2018\u2019\u201c\u201d\u201e]": "use straight quotes",
    r"= *\d+,\d": "write numbers with a decimal point and no commas",
    r"= *(True|False|TRUE|FALSE)\b": "write true and false in lower case",
    r'= *"[^"]*\\': "put text with backslashes in single quotes",
    r"= *\$ ?\d": "write amounts without a dollar sign",
    r"""= *([A-Za-z$]|[\d.]+ ?[a-z%])""": 'put text, durations and percentages in quotes, as in "10m" or "5%"',
    r"^[\w ]+:": "write key = value",
}


class Policy(AnalysisPolicy, VerifierSettings, ScheduleSettings, ServerSettings, ExportSettings):
    """The complete policy. Settings outside `AnalysisPolicy` are never sent to another process."""

    _base_directory: Path = PrivateAttr(default_factory=Path)

    @property
    def base_directory(self) -> Path:
        """The directory against which the policy's relative paths are resolved."""
        return self._base_directory

    def to_analysis_policy(self) -> AnalysisPolicy:
        """Return the analysis settings, with the tools of `verifiers` added to `effect_verifiers`."""
        settings = {key: getattr(self, key) for key in self.model_fields_set & set(AnalysisPolicy.model_fields)}
        return AnalysisPolicy.model_validate(
            settings | {"effect_verifiers": self.effect_verifiers | self.get_tools_by_verifier()}
        ).with_source(self.source)


def read_policy(path: Path) -> Policy:
    """Return the policy in the TOML file `path`. Raise UserError if it is invalid."""
    try:
        text = re.sub(r"\r\n?", "\n", decode_text(path.read_bytes()))
        policy = Policy.model_validate(tomllib.loads(text))
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path}: not valid TOML: {error}{_find_syntax_hint(text, str(error))}") from None
    except ValidationError as error:
        raise UserError(f"{path}: {format_validation_error(error)}") from None
    policy._base_directory = path.resolve().parent
    return policy


def format_validation_error(error: ValidationError) -> str:
    """Return the most deeply nested problem in `error`, as `section.key: message`."""
    detail = max(error.errors(), key=lambda detail: (len(detail["loc"]), detail["type"] == "value_error"))
    key_path = "".join(
        f"[{segment + 1}]" if isinstance(segment, int) else f".{segment}"
        for segment in detail["loc"]
        if "[" not in str(segment)
    )
    message = detail["msg"].removeprefix("Value error, ")
    if detail["type"] in ("float_type", "int_type", "bool_type") and isinstance(detail["input"], str):
        message += ", written without quotes"
    return f"{key_path.lstrip('.')}: {message}" if key_path else message


def _find_syntax_hint(text: str, parser_message: str) -> str:
    """Return a hint for the line that `parser_message` refers to. The line is not quoted: it may contain a secret."""
    match = re.search(r"at line (\d+)", parser_message)
    line = text.split("\n")[int(match[1]) - 1 if match else -1]
    return next((f"; {hint}" for pattern, hint in _SYNTAX_HINTS.items() if re.search(pattern, line)), "")
