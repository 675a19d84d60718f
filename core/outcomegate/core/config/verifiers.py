"""`[[verifiers]]`: independent checks of outcomes, effects and progress."""

import re
from datetime import timedelta
from hashlib import sha256
from itertools import pairwise
from pathlib import PurePath
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from outcomegate.core.config.placeholders import has_placeholder, split_placeholders
from outcomegate.core.config.section import Duration, Section, Text

MANUAL_VERIFIER_NAME = "by-hand"
"""The `verifier` of the evidence that `effects resolve` and `effects dismiss` record."""

_UNVERSIONED_FIELDS = {"version", "due", "timeout", "interval", "concurrency", "max_per_second"}
_SQL_TEXT_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_INTERPRETER = re.compile(r"(ba|da|k|z|fi)?sh|python[\d.]*|node|perl|ruby|php|psql|mysql|pwsh")
JSON_PATH_STEP = re.compile(r"""(?:^|\.)([^.\[\]]+)|\[(-?\d+|\*)\]|\[["']([^"']*)["']\]""")


def _wrap_in_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _validate_positive_duration(duration: timedelta) -> timedelta:
    if not duration:
        raise ValueError("must be above zero")
    return duration


def _validate_json_path(path: str) -> str:
    if JSON_PATH_STEP.sub("", path.removeprefix("$")):
        raise ValueError(f'{path!r} is not a JSON path such as "refunds[0].status" or "refunds[*].status"')
    return path


def _validate_query(query: str) -> str:
    code = _SQL_TEXT_OR_COMMENT.sub(" ", query).lower().strip().rstrip("; \n")
    if ";" in code or not re.match(r"[\s(]*(select|with|values)\b", code):
        raise ValueError("a verifier only reads: the query must be one SELECT statement")
    has_bind_parameter = re.search(r"(?<!:):\w", code)
    if has_placeholder(code if has_bind_parameter else query) or re.search(r"'%?:\w+%?'", query):
        raise ValueError("values are bound: write :name, without quotes or braces")
    return query


def _find_placeholders(*settings: object) -> list[str]:
    return [name for setting in settings if isinstance(setting, str) for name in split_placeholders(setting)[1]]


TextList = Annotated[list[Text], BeforeValidator(_wrap_in_list), Field(min_length=1)]
Statuses = Annotated[list[Annotated[int, Field(ge=200, le=599)]], BeforeValidator(_wrap_in_list)]
PositiveDuration = Annotated[Duration, AfterValidator(_validate_positive_duration)]
JsonPath = Annotated[str, AfterValidator(_validate_json_path)]
Query = Annotated[str, AfterValidator(_validate_query)]


class Verifier(Section):
    """`[[verifiers]]`: the settings that all verifier types have."""

    name: Annotated[str, Field(pattern=r"^\S(.*\S)?$")]
    """The `verifier` field of its evidence, and its name in `gate.require_verifiers`."""
    type: str
    """The kind of target system: `sql`, `http`, `file` or `command`."""
    kind: Literal["outcome", "effect", "progress"] | None = None
    """The kind of evidence that it records. Defaults to `effect` if `tool` is set, and to `outcome` otherwise."""
    tool: TextList | None = None
    """The tool, or list of tools, whose effects it verifies. `*` matches any text."""
    service: TextList | None = None
    """Restricts it to the trials of this service or list of services. `*` matches any text."""
    task: TextList | None = None
    """Restricts it to the trials with this task id or list of task ids. `*` matches any text."""
    version: Text | None = None
    """The `verifier_version` field of its evidence. Defaults to a hash of the settings that define the check."""
    due: Duration = timedelta(0)
    """The grace period after the last attempt, or the end of the trial, during which no match is `unavailable` instead
    of `failed`.
    """
    timeout: PositiveDuration = timedelta(seconds=10)
    """The timeout of one check."""
    interval: PositiveDuration = timedelta(minutes=1)
    """How often a server runs a progress probe or an `inventory` query."""
    concurrency: Annotated[int, Field(ge=1, le=256)] = 4
    """The maximum number of concurrent checks."""
    max_per_second: Annotated[float, Field(gt=0)] | None = None
    """The maximum number of checks started per second. By default there is no limit."""

    @property
    def evidence_kind(self) -> Literal["outcome", "effect", "progress"]:
        """`kind`, or its default."""
        return self.kind or ("effect" if self.tool else "outcome")

    @property
    def bound_names(self) -> list[str]:
        """The names of the values that a check binds."""
        raise NotImplementedError

    @property
    def has_inventory(self) -> bool:
        """Whether it has a reconciliation query."""
        return isinstance(self, SqlVerifier) and bool(self.inventory)

    @property
    def evidence_version(self) -> str:
        """`version`, or a hash of the settings that define the check, with variable references unexpanded."""
        return (
            self.version
            or sha256(self.model_dump_json(exclude=_UNVERSIONED_FIELDS, exclude_defaults=True).encode()).hexdigest()[
                :12
            ]
        )

    @model_validator(mode="after")
    def _validate_name_and_kind(self) -> Self:
        if self.name == MANUAL_VERIFIER_NAME:
            raise ValueError(f"the name {MANUAL_VERIFIER_NAME!r} is reserved for manual resolutions")
        if (self.evidence_kind == "effect") != bool(self.tool):
            raise ValueError("a verifier of effects needs `tool`, and no other kind takes it")
        if "interval" in self.model_fields_set and self.kind != "progress" and not self.has_inventory:
            raise ValueError('`interval` is for a verifier with kind = "progress", or with an `inventory`')
        return self


class SqlVerifier(Verifier):
    """`type = "sql"`: counts the rows that a query returns."""

    url: Text
    """The SQLAlchemy URL of the database. `${NAME}` is replaced by an environment variable."""
    query: Query
    """One `SELECT` statement that binds values as `:name`. No row is `failed`, one row is `verified`, and each further
    row is a duplicate.
    """
    inventory: Query | None = None
    """A query for the idempotency keys of everything that the agent has written, which may bind `:since`. A key that no
    tool call has becomes unmatched evidence.
    """

    @property
    def bound_names(self) -> list[str]:
        return re.findall(r"(?<![:\w\\]):(\w+)", self.query)

    @model_validator(mode="after")
    def _validate_queries(self) -> Self:
        code = _SQL_TEXT_OR_COMMENT.sub(" ", self.query).lower()
        is_ungrouped_count = re.match(r"\s*select\s+count\s*\(", code) and not re.search(r"\b(group|having)\b", code)
        if is_ungrouped_count and self.kind != "progress":
            raise ValueError(
                "query: each row is a match, and count() returns a row even for none: write `select 1 from`"
            )
        if self.inventory and not self.tool:
            raise ValueError("`inventory` is for a verifier of effects, which has `tool`")
        return self


class HttpVerifier(Verifier):
    """`type = "http"`: counts the matches in the response to a GET request."""

    url: Text
    """The URL to request, with `{name}` placeholders in its path or query only. `${NAME}` is replaced by an environment
    variable.
    """
    headers: dict[str, str] = {}
    """The request headers. Their values may contain `${NAME}`, but no `{name}` placeholders."""
    status: Statuses = [200]
    """The HTTP statuses whose response is evaluated. Without a path, the response is one match, and a JSON array is one
    match per item.
    """
    absent_status: Statuses = [404, 410]
    """The HTTP statuses that mean no match. A status that is in neither list is `unavailable`."""
    json_path: JsonPath | None = None
    """A path into the JSON response, such as `items[*].id`. Each selected value is a match unless it is null, false, 0
    or empty.
    """
    equals: str | bool | int | float | None = None
    """Only values at `json_path` that equal this are matches. It may contain `{name}` placeholders."""
    count_path: JsonPath | None = None
    """The path of the number of matches in the JSON response."""
    paginated: bool = True
    """Whether pagination is followed to the last page. Set it to `false` if a field such as `total` or `next` is
    unrelated to pagination.
    """
    max_per_second: Annotated[float, Field(gt=0)] | None = 100
    """The maximum number of checks started per second."""

    @property
    def bound_names(self) -> list[str]:
        return _find_placeholders(self.url, self.equals)

    @field_validator("url")
    @classmethod
    def _validate_url(cls, url: str) -> str:
        literals, names = split_placeholders(url)
        if not re.match(r"https?://|\$\{", url, re.IGNORECASE):
            raise ValueError("must begin with http:// or https://")
        if names and not re.search(r"[/?]", re.sub(r"^\w+://", "", literals[0])):
            raise ValueError(f"{{{names[0]}}} could change the host: put it in the path or the query")
        return url

    @model_validator(mode="after")
    def _validate_equals_and_headers(self) -> Self:
        if self.equals is not None and self.json_path is None:
            raise ValueError("`equals` needs `json_path`")
        if any(map(has_placeholder, self.headers.values())):
            raise ValueError("headers: they take ${SECRETS}, but no {values} of the call")
        return self


class FileVerifier(Verifier):
    """`type = "file"`: checks that a file exists and has the expected content."""

    root: Text
    """The directory that contains the files, relative to the policy file. If it is missing, the check is `unavailable`.
    """
    path: Text
    """The path of the file within `root`, with `{name}` placeholders. A path that leaves `root` is `unavailable`."""
    contains: Text | None = None
    """Text that the file must contain, in UTF-8. It may contain `{name}` placeholders."""
    sha256: Text | None = None
    """The SHA-256 hash that the file must have, in hexadecimal. It may contain `{name}` placeholders."""

    @property
    def bound_names(self) -> list[str]:
        return _find_placeholders(self.path, self.contains, self.sha256)

    @field_validator("root")
    @classmethod
    def _validate_root(cls, root: str) -> str:
        if has_placeholder(root):
            raise ValueError("must be a fixed directory: put {values} in `path`")
        return root


class CommandVerifier(Verifier):
    """`type = "command"`: runs a program and evaluates its exit code."""

    command: Annotated[list[str], Field(min_length=1)]
    """The program and its arguments, which may contain `{name}` placeholders; no shell is used. Exit code 0 is
    `verified`, 1 is `failed`, and any other code or an uncaught exception is `unavailable`.
    """
    env: dict[str, str] = {}
    """Additional environment variables. Their values may contain `{name}` placeholders and `${NAME}`."""
    timeout: PositiveDuration = timedelta(minutes=1)
    """The timeout of one check, after which the program and its child processes are killed."""

    @property
    def bound_names(self) -> list[str]:
        return _find_placeholders(*self.command, *self.env.values())

    @field_validator("command", mode="before")
    @classmethod
    def _reject_shell_string(cls, command: Any) -> Any:
        if isinstance(command, str):
            raise ValueError('no shell is used, so write a list such as ["./check.sh", "{order_id}"]')
        return command

    @field_validator("command")
    @classmethod
    def _reject_placeholders_in_code(cls, command: list[str]) -> list[str]:
        if has_placeholder(command[0]):
            raise ValueError("the program cannot be a {value}")
        has_interpreter = any(_INTERPRETER.fullmatch(PurePath(argument).name) for argument in command)
        for option, argument in pairwise(command):
            if (
                has_interpreter
                and re.fullmatch(r"-[a-z]*[ce]|--(eval|command|execute)", option)
                and has_placeholder(argument)
            ):
                raise ValueError(
                    f"a {{value}} after {option} would be run as code: pass it as a further argument or in `env`,"
                    " and write literal braces as {{name}}"
                )
        return command


class VerifierType(NamedTuple):
    """The settings class and the client of one value of `type`."""

    settings_class: type[Verifier]
    client_name: str
    """`module:Class` in the `verification.clients` package. It is imported on first use, as drivers load slowly."""


VERIFIER_TYPES = {
    "sql": VerifierType(SqlVerifier, "sql:SqlClient"),
    "http": VerifierType(HttpVerifier, "http:HttpClient"),
    "file": VerifierType(FileVerifier, "file:FileClient"),
    "command": VerifierType(CommandVerifier, "command:CommandClient"),
}


def _parse_verifier(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if not (verifier_type := VERIFIER_TYPES.get(str(value.get("type")))):
        raise ValueError(f"`type` must be one of {', '.join(VERIFIER_TYPES)}")
    return verifier_type.settings_class.model_validate(value)


class VerifierSettings(Section):
    """The top-level policy key for verifiers."""

    verifiers: list[Annotated[Verifier, BeforeValidator(_parse_verifier)]] = []
    """The verifiers that `serve`, `verify` and `run` execute."""

    @field_validator("verifiers")
    @classmethod
    def _validate_verifier_names(cls, verifiers: list[Verifier]) -> list[Verifier]:
        names = [verifier.name for verifier in verifiers]
        if duplicate_name := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two verifiers have the name {duplicate_name!r}")
        return verifiers

    def get_tools_by_verifier(self) -> dict[str, list[str]]:
        """Return the `tool` patterns of each effect verifier, by verifier name."""
        return {verifier.name: verifier.tool for verifier in self.verifiers if verifier.tool}
