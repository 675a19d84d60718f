"""Computes models one statement at a time, skipping those that are known to be empty.

DuckDB never reuses the plan of a query that reads a table, and planning all models takes longer than running them on a
small batch. Most of them handle cases that a batch does not contain. Temporary tables also give the planner
exact row counts.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count

import duckdb

from outcomegate.analyzer.models.graph import ModelGraph
from outcomegate.analyzer.models.model import Model, build_empty_model, build_table_scan

_table_numbers = count()


class ModelExecutor:
    """Runs queries over a graph. Each materialized model is computed once, into a temporary table."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, graph: ModelGraph) -> None:
        self._connection = connection
        self._graph = ModelGraph(graph.models, inlines_all=True)
        self._prepared_models: set[str] = set()
        self._skipped_models: set[str] = set()
        self._temporary_tables: list[str] = []

    def compile_query(self, sql: str) -> str:
        """Compute the materialized models that `sql` needs, and return a self-contained query that reads them."""
        for name in self._graph.find_references(sql):
            self._prepare_model(name)
        return self._graph.compile_query(sql)

    def build_query(self, name: str) -> str:
        """Return what `compile_query` does, for all rows of the model `name`."""
        self._prepare_model(name)
        return self._graph.build_query(name)

    def insert_models(self, names: Iterable[str], schema: str) -> None:
        """Append each model's rows to the table of its name in `schema`, which is created if need be."""
        query = "select table_name from duckdb_tables() where database_name || '.' || schema_name = ?"
        existing_tables = {name for (name,) in self._connection.execute(query, [schema]).fetchall()}
        for name in names:
            query = self.build_query(name)
            if name not in existing_tables:
                self._connection.execute(f"create table {schema}.{name} as {query}")
            elif name not in self._skipped_models:
                self._connection.execute(f"insert into {schema}.{name} by name {query}")

    def drop_tables(self) -> None:
        """Drop the temporary tables. Queries that were compiled before no longer run."""
        self._connection.execute("".join(f"drop table {table};" for table in self._temporary_tables))

    def _prepare_model(self, name: str) -> None:
        if name in self._prepared_models:
            return
        self._prepared_models.add(name)
        model = self._graph.models[name]
        if model.skip_unless and not self._has_rows(model.skip_unless):
            self._skipped_models.add(name)
            self._replace_model(name, build_empty_model(model.empty_columns or ""))
            return
        for source in self._graph.list_inputs(name):
            self._prepare_model(source)
        if model.is_materialized:
            table = f"temp.{name}_{next(_table_numbers)}"
            self._connection.execute(f"create temp table {table} as {self._graph.build_query(name)}")
            self._temporary_tables.append(table)
            self._replace_model(name, build_table_scan(table))

    def _has_rows(self, sql: str) -> bool:
        return bool(self._connection.execute(f"{self.compile_query(sql)} limit 1").fetchall())

    def _replace_model(self, name: str, model: Model) -> None:
        self._graph = self._graph.with_overrides({name: model})


@contextmanager
def open_executor(connection: duckdb.DuckDBPyConnection, graph: ModelGraph) -> Iterator[ModelExecutor]:
    """Yield an executor, and drop its tables afterwards. After an error they last as long as `connection`."""
    executor = ModelExecutor(connection, graph)
    yield executor
    executor.drop_tables()
