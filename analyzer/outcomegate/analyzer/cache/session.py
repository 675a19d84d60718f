"""A connection on which queries may select from any model."""

import warnings
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

import duckdb
import pyarrow as pa

from outcomegate.analyzer.models.graph import ModelGraph
from outcomegate.analyzer.models.model import Model, find_table_names
from outcomegate.core.config.analysis import AnalysisPolicy

Parameters = Mapping[str, Any] | None


class Session:
    """Queries under one policy, at one time `now`. Each model becomes a temporary view on first use."""

    def __init__(
        self, connection: duckdb.DuckDBPyConnection, models: ModelGraph, policy: AnalysisPolicy, now: datetime
    ) -> None:
        self.connection = connection
        self.models = models
        self.policy = policy
        self.now = now
        self._created_views: set[str] = set()

    def fetch_table(self, sql: str, parameters: Parameters = None) -> pa.Table:
        """Return the result of `sql`."""
        self.create_views(find_table_names(sql))
        return self.execute_query(sql, parameters)

    def fetch_rows(self, sql: str, parameters: Parameters = None) -> list[dict[str, Any]]:
        """Return the result of `sql` as one dictionary per row."""
        rows: list[dict[str, Any]] = self.fetch_table(sql, parameters).to_pylist()
        return rows

    def execute_query(self, sql: str, parameters: Parameters = None) -> pa.Table:
        """Return the result of `sql`, which selects from no model that lacks a view."""
        # DuckDB recommends a relation, but that is planned twice, which costs more here than a copy of the result.
        warnings.filterwarnings("ignore", "Arrow output on a DB-API result")
        result = self.connection.execute(sql, parameters or None)
        column_types = [column[1] for column in result.description]
        return cast_json_columns(result.to_arrow_table(), column_types)

    def create_views(self, names: Iterable[str]) -> None:
        """Create a temporary view for each of `names` that is a model and lacks one."""
        for name in self.models.models.keys() & set(names) - self._created_views:
            query = self.models.build_query(name)
            self.connection.execute(f"create or replace temp view {name} with (defer_binding) as {query}")
            self._created_views.add(name)

    def override_models(self, overrides: Mapping[str, Model | str]) -> None:
        """Replace some models for all later queries. `overrides` must restrict `span_rows` and `log_rows`."""
        self.models = self.models.with_overrides(overrides).prune_unused_rules(self.connection, self.policy)
        self._created_views.clear()


def cast_json_columns(table: pa.Table, column_types: Iterable[object]) -> pa.Table:
    """Return `table` with Arrow's JSON type on the columns whose DuckDB type is JSON, which arrive as text."""
    for index, column_type in enumerate(column_types):
        if str(column_type) == "JSON":
            table = table.set_column(index, table.column_names[index], table[index].cast(pa.json_()))
    return table
