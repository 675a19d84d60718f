"""Export watermarks: the last exported `seq` per destination, which limits retention."""

import duckdb


def get_export_watermark(connection: duckdb.DuckDBPyConnection, destination: str | None = None) -> int | None:
    """Return the highest `seq` that retention may delete, or None if no export blocks retention.

    Both `destination` and the export destination of the store's most recent server block retention.
    """
    query = """
        select min(until_seq) from (
            select until_seq from export_marks where holds_retention or destination = $destination
            union all
            select 0 where $destination is not null and not exists (from export_marks where destination = $destination)
        )"""
    until_seq: int | None = connection.execute(query, {"destination": destination}).fetchall()[0][0]
    return until_seq


def set_export_watermark(connection: duckdb.DuckDBPyConnection, destination: str, until_seq: int) -> None:
    """Record that the rows up to `until_seq` have been exported to `destination`."""
    _ensure_destination(connection, destination)
    connection.execute("update export_marks set until_seq = ? where destination = ?", [until_seq, destination])


def block_retention_until_exported(connection: duckdb.DuckDBPyConnection, destination: str | None) -> None:
    """Make `destination` the only one that blocks retention. With None, no destination blocks it."""
    if destination:
        _ensure_destination(connection, destination)
    connection.execute("update export_marks set holds_retention = destination is not distinct from ?", [destination])


def _ensure_destination(connection: duckdb.DuckDBPyConnection, destination: str) -> None:
    connection.execute(
        "insert into export_marks select $1, 0, false where $1 not in (select destination from export_marks)",
        [destination],
    )
