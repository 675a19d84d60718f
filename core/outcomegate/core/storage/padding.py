"""Inserts padding rows, which limit the bytes of span and log text in one DuckDB vector.

DuckDB reads, decompresses and rewrites 2,048 rows at a time regardless of their size, so consecutive long prompts would
exceed the memory limit. A long row is therefore followed by rows that contain only its `seq`, in `spacer_for`.
"""

import duckdb
import pyarrow as pa

BYTES_PER_PADDING_ROW = 8192
_TEXT_COLUMNS = {"raw_spans": ("attributes", "events", "links", "status_message"), "raw_logs": ("attributes", "body")}


def build_owner_seq_expression(table: str) -> str:
    """Return a SQL expression for the `seq` that a row of `table` and its padding rows have in common."""
    return "coalesce(seq, spacer_for)" if table in _TEXT_COLUMNS else "seq"


def build_text_size_expression(table: str) -> str:
    """Return a SQL expression for the bytes of text in a row of `table`, `raw_spans` or `raw_logs`."""
    return " + ".join(f"coalesce(strlen({name}), 0)" for name in _TEXT_COLUMNS[table])


def insert_with_padding(connection: duckdb.DuckDBPyConnection, table: str, query: str, source_rows: pa.Table) -> int:
    """Insert the rows of `query`, a subset of `source_rows`, into `table`. Return their count, excluding padding."""
    import pyarrow.compute as pc  # Slow to import, and unused by commands that only read.

    columns = _TEXT_COLUMNS.get(table, ())
    if sum(pc.max(pc.binary_length(source_rows[name])).as_py() or 0 for name in columns) < BYTES_PER_PADDING_ROW:
        return int(connection.execute(f"insert into {table} by name {query}").fetchall()[0][0])
    inserted = connection.execute(f"""
        with new_rows as materialized ({query}),
        padding_rows as (
            select seq as spacer_for,
                unnest(range(({build_text_size_expression(table)}) // {BYTES_PER_PADDING_ROW}))
            from new_rows
        ),
        stored as (
            insert into {table} by name
            from (from new_rows union all by name select spacer_for from padding_rows)
            order by {build_owner_seq_expression(table)}, seq
        )
        select count(*) from new_rows""")
    return int(inserted.fetchall()[0][0])
