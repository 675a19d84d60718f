"""Appends exported rows to a store idempotently, preserving `received_at` and `sent_by`."""

import duckdb
import pyarrow as pa

from outcomegate.collector.arrow_views import register_table
from outcomegate.collector.otlp.decode import DecodedBatch
from outcomegate.collector.otlp.resource_scopes import ResourceScope
from outcomegate.collector.otlp.signals import LOGS, METRICS, TRACES
from outcomegate.collector.parquet.columns import EVIDENCE_IDENTITY, build_raw_rows_query, build_resource_scopes_query
from outcomegate.collector.parquet.layout import TableName
from outcomegate.collector.parquet.reading import renumber_rows
from outcomegate.collector.pipeline.writer import Writer
from outcomegate.core.errors import UserError
from outcomegate.core.storage.padding import insert_with_padding
from outcomegate.core.storage.store import Store

_SIGNALS = {"spans": TRACES, "logs": LOGS, "metric_points": METRICS}


def load_rows(store: Store, writer: Writer, table: TableName, rows: pa.Table) -> int:
    """Commit the new `rows` of `table` in order, and return their count.

    Telemetry that redaction changes gets a new digest, so that it deduplicates against the same records sent directly.
    """
    try:
        redacted = writer.redactor.redact_rows(rows) if writer.redactor and table != "spans" else rows
        if table == "spans" or (table != "evidence" and not redacted.equals(rows)):
            return writer.append_telemetry(_SIGNALS[table], _build_decoded_batch(store, table, rows))
        with (
            store.open_transaction() as connection,
            register_table(connection, "exported", renumber_rows(redacted, store.reserve_seq_range(len(rows)))),
        ):
            if table != "evidence":
                new_scopes = f"from ({build_resource_scopes_query('exported')}) anti join raw_origins using (origin_id)"
                connection.execute(f"insert into raw_origins by name {new_scopes}")
            return insert_with_padding(connection, f"raw_{table}", _build_new_rows_query(table), redacted)
    except (KeyError, duckdb.BinderException, duckdb.ConversionException, duckdb.ConstraintException) as error:
        raise UserError(f"the rows do not match the export schema of {table}: {error}") from None


def _build_decoded_batch(store: Store, table: TableName, rows: pa.Table) -> DecodedBatch:
    raw_rows = build_raw_rows_query(table, "exported")
    if table != "spans":
        raw_rows = f"select distinct on (digest) * exclude (digest, received_at) from ({raw_rows})"
    with store.connect() as connection, register_table(connection, "exported", rows):
        scopes = {ResourceScope(*row) for row in connection.execute(build_resource_scopes_query("exported")).fetchall()}
        return DecodedBatch(
            connection.sql(f"select * exclude seq, 0 as request from ({raw_rows})").to_arrow_table(), scopes, []
        )


def _build_new_rows_query(table: TableName) -> str:
    if table == "evidence":
        identity, columns = EVIDENCE_IDENTITY, "* exclude said_again"
        is_duplicate = (
            "existing.digest = incoming.digest and (not said_again or existing.received_at = incoming.received_at)"
        )
        existing_rows = f"raw_evidence as existing on {is_duplicate}"
    else:
        identity, columns = "digest", "*"
        time_range = "time_ns between (select min(time_ns) from exported) and (select max(time_ns) from exported)"
        existing_rows = f"(from raw_{table} where {time_range}) using (digest)"
    distinct_rows = f"select distinct on ({identity}) * from ({build_raw_rows_query(table, 'exported')}) order by seq"
    return f"select {columns} from ({distinct_rows}) as incoming anti join {existing_rows} order by seq"
