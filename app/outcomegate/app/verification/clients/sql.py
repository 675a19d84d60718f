"""The `sql` verifier: runs a read-only query through SQLAlchemy and counts each result row as a match."""

import math
import re
import sqlite3
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, CursorResult, Engine, QueuePool, TextClause, create_engine, make_url, text
from sqlalchemy.exc import StatementError

from outcomegate.app.verification.clients.binding import BoundValues, SecretMasker, UnavailableError
from outcomegate.app.verification.clients.protocol import Observation, hash_state
from outcomegate.core.config.verifiers import SqlVerifier
from outcomegate.core.formatting import pluralize

MAX_ROWS = 100_000
_SELECTS_ONLY_COLUMNS = re.compile(r"""\s*select\s+(distinct\s+)?[\w\s.,*"`]+?\s+from\b""", re.IGNORECASE)
_DRIVER_TIMEOUT_MESSAGE = re.compile("^interrupted|database is locked|statement timeout|timeout expired|timed out")
_SQLITE_INSTRUCTIONS_PER_DEADLINE_CHECK = 1_000_000


class SqlClient:
    """Queries the database at `verifier.url`. The path of a SQLite file is relative to `base_directory`."""

    def __init__(self, verifier: SqlVerifier, base_directory: Path, masker: SecretMasker) -> None:
        self._verifier = verifier
        self._timeout_seconds = verifier.timeout.total_seconds()
        self._statement = _build_statement(verifier.query)
        self._parameter_names = list(self._statement.compile().params)
        # A computed column, as in `select exists (...)`, returns a row even if nothing matches.
        self._may_return_false_row = verifier.kind != "progress" and not _SELECTS_ONLY_COLUMNS.match(verifier.query)
        self._engine = _build_engine(_build_url(verifier.url, masker), base_directory, verifier)
        timeout_ms = math.ceil(self._timeout_seconds * 1000)
        self._setup_statements = {
            "postgresql": ["set transaction read only", f"set local statement_timeout = {timeout_ms}"],
            **dict.fromkeys(("mysql", "mariadb", "oracle"), ("set transaction read only",)),
        }.get(self._engine.dialect.name, ())

    def fetch_observation(self, values: BoundValues) -> Observation:
        """Return the number of rows that `query` returns with `values` as its parameters."""
        parameters = {name: values.get_value(name) for name in self._parameter_names}
        with self._execute_read_only(self._statement, parameters) as result:
            rows = result.fetchmany(MAX_ROWS + 1)
        if len(rows) > MAX_ROWS:
            raise UnavailableError(f"the result of query exceeds the limit of {MAX_ROWS:,} rows")
        if self._may_return_false_row and len(rows) == 1 and all(value in (None, 0) for value in rows[0]):
            raise UnavailableError("query returned one row of only 0, false or null: return no row if nothing matches")
        state_hash = hash_state(sorted(map(repr, rows))) if self._verifier.kind == "progress" else ""
        return Observation(len(rows), f"the query found {pluralize(len(rows), 'row')}", state_hash)

    def fetch_inventory(self, since: datetime) -> list[str]:
        """Return the idempotency keys that the `inventory` query returns for `:since`."""
        assert self._verifier.inventory
        statement = _build_statement(self._verifier.inventory)
        with self._execute_read_only(statement, {"since": since.isoformat(" ", "seconds")}) as result:
            return [str(key) for key in result.scalars() if key is not None]

    def close(self) -> None:
        """Close the pooled connections."""
        self._engine.dispose()

    @contextmanager
    def _execute_read_only(self, statement: TextClause, parameters: Mapping[str, Any]) -> Iterator[CursorResult[Any]]:
        """Yield the result of `statement`, in a transaction that is always rolled back."""
        try:
            with self._engine.connect() as connection:
                for setup_statement in self._setup_statements:
                    connection.exec_driver_sql(setup_statement)
                if isinstance(driver_connection := connection.connection.driver_connection, sqlite3.Connection):
                    deadline = time.monotonic() + self._timeout_seconds
                    driver_connection.set_progress_handler(
                        lambda: time.monotonic() > deadline, _SQLITE_INSTRUCTIONS_PER_DEADLINE_CHECK
                    )
                with closing(connection.execute(statement, parameters)) as result:
                    yield result
        except StatementError as error:
            reason = str(error.orig).strip().partition("\n")[0]
            raise (TimeoutError if _DRIVER_TIMEOUT_MESSAGE.search(reason) else UnavailableError)(reason) from None


def _build_statement(query: str) -> TextClause:
    """Return `query` with `:name::type` rewritten as `(:name)::type`, where SQLAlchemy recognizes the parameter."""
    return text(re.sub(r"(?<![:\w])(:\w+)(?=::)", r"(\1)", query))


def _build_url(setting: str, masker: SecretMasker) -> URL:
    """Return the parsed `url` setting. A `${NAME}` password is set after parsing, so it needs no percent-encoding."""
    password = re.search(r"^[\w+]+://[^/:]*:(\$\{\w+\})@", setting)
    expanded = masker.expand_secrets(setting.replace(password[1], "", 1) if password else setting, "url")
    masker.add_url_credentials(expanded)
    url = make_url(re.sub("^postgres://", "postgresql://", expanded))
    return url.set(password=masker.expand_secrets(password[1], "url")) if password else url


def _build_engine(url: URL, base_directory: Path, verifier: SqlVerifier) -> Engine:
    timeout_seconds = verifier.timeout.total_seconds()
    create_pooled_engine = partial(create_engine, poolclass=QueuePool, pool_size=verifier.concurrency, max_overflow=-1)
    if url.get_backend_name() == "sqlite":
        name = (url.database or "").removeprefix("file:")
        path = base_directory / name
        if not path.is_file():
            raise UnavailableError(f"there is no database at {name}")
        return create_pooled_engine("sqlite://", creator=partial(_open_sqlite, path.resolve(), timeout_seconds))
    connect_timeout = {"connect_timeout": math.ceil(timeout_seconds)}
    connect_args_by_driver: dict[str, dict[str, Any]] = {
        **dict.fromkeys(("psycopg", "psycopg2", "pymysql", "mysqldb"), connect_timeout),
        "duckdb_engine": {"read_only": True},
    }
    try:
        return create_pooled_engine(url, connect_args=connect_args_by_driver.get(url.get_driver_name(), {}))
    except ImportError as error:
        package = "'psycopg[binary]'" if error.name == "psycopg" else error.name
        raise UnavailableError(f"the database driver is not installed: pip install {package}") from None


def _open_sqlite(path: Path, timeout_seconds: float) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, timeout=timeout_seconds, check_same_thread=False)
