"""Splits a store's rows into batches, and encodes a batch as Parquet.

A batch's name is committed to the store before any of its files is written. An interrupted export therefore rewrites
the same files, and a restored backup never reuses a name for different rows.
"""

import secrets
from collections.abc import Iterator
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from outcomegate.collector.parquet.columns import TABLES, build_export_query
from outcomegate.collector.parquet.layout import ManifestEntry
from outcomegate.core.errors import NotFoundError
from outcomegate.core.storage.padding import build_text_size_expression
from outcomegate.core.storage.store import Store

BATCH_BYTES = 64 * 2**20
_SEQ_GROUP_SIZE = 16
_FIXED_ROW_BYTES = 200
_TEXT_BYTES_SQL = {
    "spans": build_text_size_expression("raw_spans"),
    "logs": build_text_size_expression("raw_logs"),
    "metric_points": "strlen(attributes) + strlen(point)",
    "evidence": "coalesce(strlen(detail), 0)",
}


def create_batches(store: Store) -> dict[str, int]:
    """Assign every unbatched row to a batch. Return the last `seq` of each batch by name, in order."""
    with store.connect() as connection:
        after_seq = _get_last_batched_seq(connection)
        end_seqs = list(_compute_batch_ends(connection, after_seq))
    timestamp = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ")
    with store.open_transaction() as connection:
        for end_seq in end_seqs:
            # A concurrent export may already have batched some of these rows.
            if end_seq > (last_batched_seq := _get_last_batched_seq(connection)):
                name = f"{timestamp}-{last_batched_seq + 1:012}-{secrets.token_hex(8)}"
                connection.execute("insert into export_batches values (?, ?, ?)", [name, last_batched_seq + 1, end_seq])
        min_seqs = ", ".join(f"(select min(seq) from raw_{table})" for table in TABLES)
        connection.execute(f"delete from export_batches where last_seq < least({min_seqs})")
        return dict(connection.execute("select name, last_seq from export_batches order by last_seq").fetchall())


def iterate_batch_files(store: Store, batch: str) -> Iterator[tuple[ManifestEntry, bytes]]:
    """Yield the manifest entry and Parquet content for each table and day of `batch`."""
    with store.connect() as connection:
        connection.begin()
        bounds = connection.execute("select first_seq, last_seq from export_batches where name = ?", [batch]).fetchall()
        if not bounds:
            raise NotFoundError(f"the rows of the batch {batch} were pruned during the export: export again")
        for table in TABLES:
            rows = connection.sql(f"{build_export_query(table, *bounds[0])} order by day, seq").to_arrow_table()
            for day in pc.value_counts(rows["day"]).to_pylist():
                day_rows, rows = rows.slice(0, day["counts"]).drop_columns("day"), rows.slice(day["counts"])
                yield (
                    ManifestEntry(table=table, day=day["values"], rows=len(day_rows), bytes=day_rows.nbytes),
                    _encode_parquet(day_rows),
                )


def _get_last_batched_seq(connection: duckdb.DuckDBPyConnection) -> int:
    return int(connection.execute("select coalesce(max(last_seq), 0) from export_batches").fetchall()[0][0])


def _compute_batch_ends(connection: duckdb.DuckDBPyConnection, after_seq: int) -> Iterator[int]:
    row_sizes = " union all by name ".join(
        f"select seq, {text_bytes_sql} as bytes{'' if table == 'evidence' else ', origin_id'}"
        f" from raw_{table} where seq > $after_seq"
        for table, text_bytes_sql in _TEXT_BYTES_SQL.items()
    )
    scope_sizes = "select origin_id, strlen(resource) + strlen(scope_attributes) as origin_bytes from raw_origins"
    query = f"""
        select max(last_seq) from (
            select max(seq) as last_seq,
                sum(sum(bytes + coalesce(origin_bytes, 0) + {_FIXED_ROW_BYTES}))
                    over (order by max(seq)) as cumulative_bytes
            from ({row_sizes}) left join ({scope_sizes}) using (origin_id)
            group by (seq - $after_seq - 1) // {_SEQ_GROUP_SIZE}
        )
        group by cumulative_bytes // {BATCH_BYTES} order by all"""
    return (end for (end,) in connection.execute(query, {"after_seq": after_seq}).fetchall())


def _encode_parquet(rows: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(rows, sink, compression="zstd", write_page_checksum=True, store_schema=False)
    return bytes(sink.getvalue())
