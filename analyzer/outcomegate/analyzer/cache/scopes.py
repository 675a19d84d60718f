"""Model overrides that restrict the inputs of a stage to some traces."""

from collections.abc import Iterable
from typing import NamedTuple

import duckdb

from outcomegate.analyzer.cache.stages import TRACE_TABLES
from outcomegate.analyzer.models.model import Model, build_table_scan


class SeqRange(NamedTuple):
    """An inclusive range of row numbers. As a condition, it lets DuckDB skip other row groups."""

    min_seq: int
    max_seq: int

    def build_condition(self, column: str) -> str:
        """Return SQL for whether `column` is in the range."""
        return f"{column} between {self.min_seq} and {self.max_seq}"


def fetch_seq_range(connection: duckdb.DuckDBPyConnection, rows: str, column: str = "seq") -> SeqRange:
    """Return the range from the least `min_COLUMN` to the greatest `max_COLUMN` of `rows`; zeros if there are none."""
    query = f"select coalesce(min(min_{column}), 0), coalesce(max(max_{column}), 0) {rows}"
    return SeqRange(*connection.execute(query).fetchall()[0])


def scan_tables(schema: str, tables: Iterable[str]) -> dict[str, Model]:
    """Return overrides that read each of `tables` from `schema`."""
    return {table: build_table_scan(f"{schema}.{table}") for table in tables}


def build_trace_conditions(trace_hashes: str, seq_range: SeqRange) -> dict[str, str]:
    """Return, for each of the TRACE_TABLES, the condition for its rows of `trace_hashes`, a list or a subquery."""
    return {
        table: f"{seq_range.build_condition('min_seq' if table == 'segments' else 'record_seq')}"
        f" and trace_hash in ({trace_hashes})"
        for table in TRACE_TABLES
    }


def scope_trace_tables(schema: str, trace_hashes: str, seq_range: SeqRange) -> dict[str, Model]:
    """Return overrides that read the rows of `trace_hashes` from the TRACE_TABLES in `schema`."""
    conditions = build_trace_conditions(trace_hashes, seq_range)
    return {table: build_table_scan(f"{schema}.{table}", condition) for table, condition in conditions.items()}


def scope_raw_rows(seq_range: SeqRange, condition: str = "true") -> dict[str, Model]:
    """Return overrides for the spans and log records in `seq_range` whose `trace_id` meets `condition` or is null."""
    in_range = seq_range.build_condition("seq")
    return {
        "span_rows": build_table_scan("raw_spans", f"{in_range} and {condition}"),
        "log_rows": build_table_scan("raw_logs", f"{in_range} and (trace_id is null or {condition})"),
    }
