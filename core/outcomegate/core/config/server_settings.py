"""`[server]`, `[[tokens]]`, `[limits]`, `[privacy]` and `[retention]`: settings of the process that opens a store."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from outcomegate.core.config.section import Duration, RetentionPeriod, Section, Text

Scope = Literal["ingest", "evidence", "read", "admin"]
ADMIN_TOKEN_NAME = "admin"
"""The name of the built-in admin token."""

_PositiveInt = Annotated[int, Field(gt=0)]


class Server(Section):
    """`[server]`: transport security."""

    tls_certificate: Text | None = None
    """The path of a PEM certificate with its chain, relative to the policy file. Both ports then accept only TLS; a
    change requires a restart.
    """
    tls_key: Text | None = None
    """The path of the certificate's unencrypted PEM key, relative to the policy file. A change requires a restart."""
    require_ingest_token: bool = False
    """Requires a token for OTLP on loopback too. Set it when a proxy on the same machine forwards to the server."""

    @model_validator(mode="after")
    def _validate_tls(self) -> Self:
        if bool(self.tls_certificate) != bool(self.tls_key):
            raise ValueError("TLS needs both tls_certificate and tls_key")
        return self


class Token(Section):
    """`[[tokens]]`: one bearer token and its permissions."""

    name: Text
    """The name recorded in `evidence.sent_by`. Tokens may have the same name; `admin` is reserved."""
    secret: Text = Field(repr=False)
    """The bearer token, of 16 or more characters. `${NAME}` is read from the server's environment."""
    scopes: Annotated[list[Scope], Field(min_length=1)]
    """What the token permits: `ingest` sends OTLP, `evidence` adds evidence, `read` runs queries and reports, and
    `admin` permits everything.
    """
    service: Text | None = None
    """Restricts an ingest token to one `service.name`. A request that contains any other is rejected entirely."""
    requests_per_second: Annotated[float, Field(gt=0)] | None = None
    """The token's rate limit, which is also its burst size. By default there is no limit."""

    @model_validator(mode="after")
    def _validate_name_and_service(self) -> Self:
        if self.name == ADMIN_TOKEN_NAME:
            raise ValueError(f"the name {ADMIN_TOKEN_NAME!r} is reserved for the server's admin token")
        if self.service and set(self.scopes) != {"ingest"}:
            raise ValueError('only a token with scopes = ["ingest"] can be restricted to a service')
        return self


class Limits(Section):
    """`[limits]`: resource limits of the process that opens the store."""

    memory_mib: Annotated[int, Field(ge=200)] | None = None
    """DuckDB's memory limit in MiB. Defaults to 800 for a server and 1536 for other commands."""
    query_time: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(minutes=2)
    """The timeout of a SQL query."""
    query_rows: _PositiveInt = 10_000_000
    """The maximum number of rows in a query result."""
    query_result_mib: _PositiveInt = 256
    """The maximum size of a query result, in MiB."""


def _validate_mask(text: str) -> str:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        matches_empty_text = re2.compile(text, options).search("")
    except re2.error as error:
        raise ValueError(f"not a regular expression in RE2 syntax: {error.args[0].decode()}") from None
    if matches_empty_text:
        raise ValueError(f"{text!r} matches empty text, and so would match everywhere")
    return text


class Privacy(Section):
    """`[privacy]`: redaction of incoming data before it is stored."""

    drop_content: bool = False
    """Drops messages, prompts, tool results, log bodies, error text and the values of tool arguments. E-mail addresses
    are masked in everything else.
    """
    drop_attributes: list[Text] = []
    """Attributes that are removed entirely, even if a dialect reads them. `*` matches any text."""
    keep_attributes: list[Text] = []
    """Attributes that are neither dropped as content nor masked. `*` matches any text."""
    keep_arguments: list[Text] = []
    """Tool arguments whose values `drop_content` preserves. List those that verifiers bind."""
    mask: list[Annotated[str, AfterValidator(_validate_mask)]] = []
    """Regular expressions in RE2 syntax. Each match is replaced by a redaction token."""
    key: Text | None = Field(default=None, repr=False)
    """The secret key of the redaction tokens, written as `"${NAME}"`. By default one is generated and stored in
    `STORE.key`.
    """

    @property
    def has_rules(self) -> bool:
        """Whether any setting redacts data."""
        return bool(self.drop_content or self.drop_attributes or self.mask)


class Retention(Section):
    """`[retention]`: automatic deletion of old data."""

    keep: Annotated[RetentionPeriod, Field(gt=timedelta(0))] | None = None
    """The age, such as `90d`, after which a server deletes trials with their evidence. By default nothing is deleted.
    """


class ServerSettings(Section):
    """The top-level policy keys for the process that opens the store."""

    server: Server = Server()
    """TLS, and whether OTLP on loopback requires a token."""
    tokens: list[Token] = []
    """Bearer tokens in addition to the admin token."""
    limits: Limits = Limits()
    """Memory and query limits."""
    privacy: Privacy = Privacy()
    """Redaction rules for incoming data."""
    retention: Retention = Retention()
    """Automatic deletion of old data."""
