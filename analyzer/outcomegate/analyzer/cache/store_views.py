"""Writes the public views into a store file, so that a stock DuckDB client can query it or a copy of it."""

from hashlib import sha256

import duckdb
import pyarrow as pa

from outcomegate.analyzer.cache.materializer import get_materializer
from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.models.catalog import MACROS, VIEWS, parse_view_comments
from outcomegate.core.sql_expressions import quote_literal

_PUBLISHED_TABLES = """
    select table_name from duckdb_tables()
    where database_name = 'store' and table_name in ('views_version', 'model_rates')"""


class StoreViews:
    """The views under a session's policy, which read the raw tables with no cache, and the prices that they need.

    The constructor does the slow part, so that `write` is quick. With `ignore_existing`, all views are written.
    """

    def __init__(self, session: Session, *, ignore_existing: bool = False) -> None:
        self._rates: pa.Table = session.fetch_table("from rates order by all")
        materializer = get_materializer(session.policy)
        definitions = materializer.fingerprint + "".join(view.sql for view in VIEWS.values())
        self._fingerprint = sha256(definitions.encode()).hexdigest()[:16]
        has_tables = not ignore_existing and len(session.execute_query(_PUBLISHED_TABLES)) == 2
        has_views = has_tables and session.connection.execute("from views_version").fetchall() == [(self._fingerprint,)]
        self._statements = [] if has_views else _build_statements(session)
        self.is_current = has_views and self._rates.equals(session.execute_query("from store.model_rates order by all"))

    def write_views(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Write the views and prices into the default database of `connection`."""
        connection.register("new_rates", self._rates)
        connection.execute("create or replace table model_rates as from new_rates")
        connection.unregister("new_rates")
        for statement in self._statements:
            connection.execute(statement)
        connection.execute(f"create or replace table views_version as select '{self._fingerprint}' as fingerprint")


def _build_statements(session: Session) -> list[str]:
    # One macro has all models as CTEs, so that they are parsed once. DuckDB binds only those that a view needs.
    models = get_materializer(session.policy).uncached_models.prepend_models(VIEWS, "from query_table(model_name)")
    derive_macro = f"create or replace macro derive_model(model_name) as table {models}"
    obsolete_views = "drop view if exists derive_facts"
    return [MACROS, derive_macro, obsolete_views, *(_build_view_statement(session, view) for view in VIEWS)]


def _build_view_statement(session: Session, view: str) -> str:
    # Binding the derivation is slow, so the public view is declared over an empty placeholder with its columns.
    described = session.connection.execute(f"describe {session.models.build_query(view)}").fetchall()
    columns = ", ".join(f'null::{column_type} as "{name}"' for name, column_type, *_ in described)
    description, comments = parse_view_comments(view)
    statements = [
        f"create or replace view derive_{view} as select {columns}",
        f"create or replace view {view} as from derive_{view}",
        f"comment on view {view} is {quote_literal(description)}",
        *(f'comment on column {view}."{column}" is {quote_literal(comment)}' for column, comment in comments.items()),
        f"create or replace view derive_{view} with (defer_binding) as from derive_model('{view}')",
    ]
    return "\n;".join(statements)
