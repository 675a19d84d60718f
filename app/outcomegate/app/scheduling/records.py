"""Access to the scheduling tables. Callers use aware datetimes; the store's timestamps are naive UTC."""

from datetime import UTC, datetime
from typing import Any

import duckdb

from outcomegate.analyzer.gate.report import Report
from outcomegate.core.storage.store import Store
from outcomegate.core.time import to_naive_utc

Row = dict[str, Any]


def fetch_rows(store: Store, query: str, *parameters: object) -> list[Row]:
    """Return the rows of `query` with the positional `parameters`. Timestamps are returned as aware datetimes."""
    with store.connect() as connection:
        result = execute_statement(connection, query, *parameters)
        column_names = [name for name, *_ in result.description]
        return [dict(zip(column_names, map(_from_stored_value, row), strict=True)) for row in result.fetchall()]


def execute_statement(
    connection: duckdb.DuckDBPyConnection, statement: str, *parameters: object
) -> duckdb.DuckDBPyConnection:
    """Execute `statement` with the positional `parameters`, and return `connection` for fetching the result."""
    return connection.execute(statement, [to_stored_value(value) for value in parameters])


def insert_row(connection: duckdb.DuckDBPyConnection, table: str, **row: object) -> None:
    """Insert `row`, whose keys are column names, into `table`."""
    placeholders = ", ".join("?" * len(row))
    execute_statement(connection, f"insert into {table} ({', '.join(row)}) values ({placeholders})", *row.values())


def load_issued_report(store: Store, schedule: str, scheduled_for: datetime) -> Report:
    """Return the report that the schedule named `schedule` issued for the time `scheduled_for`."""
    query = "select report from issued_reports where scheduled_for = ? and schedule = ?"
    return Report.model_validate_json(fetch_rows(store, query, scheduled_for, schedule)[0]["report"])


def to_stored_value(value: Any) -> Any:
    """Return `value` as a query parameter: a datetime becomes naive UTC, and anything else is unchanged."""
    return to_naive_utc(value) if isinstance(value, datetime) else value


def _from_stored_value(value: Any) -> Any:
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else value
