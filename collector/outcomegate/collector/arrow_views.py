"""Exposes Arrow tables to DuckDB as temporary views."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pyarrow as pa


@contextmanager
def register_table(connection: duckdb.DuckDBPyConnection, view_name: str, rows: pa.Table) -> Iterator[None]:
    """Make `rows` queryable as `view_name` on `connection` within the block."""
    connection.register(view_name, rows)
    yield
    connection.unregister(view_name)
