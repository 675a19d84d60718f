"""Appends decoded rows to the store idempotently."""

from typing import TYPE_CHECKING

import duckdb
import numpy as np
import pyarrow as pa

from outcomegate.collector.arrow_views import register_table
from outcomegate.collector.evidence.fields import LATEST_OBSERVED_AT
from outcomegate.collector.otlp.decode import DecodedBatch
from outcomegate.collector.otlp.resource_scopes import ResourceScope
from outcomegate.collector.otlp.signals import LOGS, TRACES, Signal
from outcomegate.collector.pipeline.span_id_filter import SpanIdFilter
from outcomegate.core.storage.padding import insert_with_padding
from outcomegate.core.storage.store import Store
from outcomegate.semconv.evidence import FIELDS

if TYPE_CHECKING:
    from outcomegate.collector.redaction.redactor import Redactor

_EVIDENCE_DIGEST_COLUMNS = ", ".join(f'"{field}"' for field in FIELDS)
_EVIDENCE_KEY = '(kind, trial_id, trace_id, span_id, tool_call_id, idempotency_key, "window", item, verifier)'
_MAX_CACHED_ORIGIN_IDS = 100_000


class Writer:
    """Redacts, deduplicates and commits telemetry and evidence."""

    def __init__(self, store: Store, redactor: Redactor | None = None) -> None:
        self.redactor = redactor
        self._store = store
        self._span_id_filter: SpanIdFilter | None = None
        self._stored_origin_ids: set[int] = set()
        self._deletion_count = store.deletion_count

    def append_telemetry(self, signal: Signal, decoded: DecodedBatch) -> int:
        """Commit the new rows of `decoded`, and return their count."""
        if redactor := self.redactor:
            decoded = redactor.redact_batch(decoded)
        with self._store.open_transaction() as connection:
            if (
                self._deletion_count != self._store.deletion_count
                or len(self._stored_origin_ids) > _MAX_CACHED_ORIGIN_IDS
            ):
                self._deletion_count, self._stored_origin_ids = self._store.deletion_count, set()
            stored_origin_ids = self._stored_origin_ids
            if new_scopes := [scope for scope in decoded.resource_scopes if scope.origin_id not in stored_origin_ids]:
                _append_resource_scopes(connection, new_scopes)
            if rejected_count := sum(decoded.rejected_counts):
                connection.execute("insert into rejections values (current_date, ?, ?)", [signal.name, rejected_count])
            if signal is TRACES:
                added_count = self._append_spans(connection, decoded.rows)
            else:
                added_count = self._append_logs_or_points(
                    connection, "raw_logs" if signal is LOGS else "raw_metric_points", decoded.rows
                )
        stored_origin_ids.update(scope.origin_id for scope in new_scopes)
        return added_count

    def append_evidence(self, records: pa.Table, *, is_live: bool, sent_by: str | None = None) -> int:
        """Commit the new `records`, and return their count.

        A record equal to a stored one is a duplicate, unless `is_live` is true, it has no `observed_at`, and its
        verifier has reported a different result since: then the result has changed back. That different result may have
        gone to another receiver, so such a `failed` record counts as a duplicate for only one minute.
        """
        if redactor := self.redactor:
            records = redactor.redact_rows(records)
        existing_rows = "raw_evidence"
        if is_live:
            existing_rows = f"""(
                from raw_evidence
                where {_EVIDENCE_KEY} in (select {_EVIDENCE_KEY} from incoming)
                qualify observed_at is not null
                    or received_at = max(received_at) over (partition by {_EVIDENCE_KEY})
                    and (status is distinct from 'failed' or received_at > now()::timestamp - interval 1 minute)
            )"""
        records = records.append_column("sent_by", pa.repeat(pa.scalar(sent_by, pa.string()), len(records)))
        with (
            self._store.open_transaction() as connection,
            register_table(connection, "incoming", self._assign_seq(records)),
        ):
            digests = (
                f"select min(seq) as seq, md5_number(json_array({_EVIDENCE_DIGEST_COLUMNS})) as digest from incoming"
            )
            distinct_rows = (
                f"select * replace ({LATEST_OBSERVED_AT}) from incoming join ({digests} group by digest) using (seq)"
            )
            return _insert_new_rows(connection, "raw_evidence", distinct_rows, existing_rows, records)

    def _append_spans(self, connection: duckdb.DuckDBPyConnection, spans: pa.Table) -> int:
        self._span_id_filter = self._span_id_filter or SpanIdFilter(connection)
        spans = self._span_id_filter.filter_new_spans(connection, spans)
        self._span_id_filter.add_spans(spans)
        with register_table(connection, "incoming", self._assign_seq(spans)):
            return insert_with_padding(connection, "raw_spans", "select * exclude request from incoming", spans)

    def _append_logs_or_points(self, connection: duckdb.DuckDBPyConnection, table: str, rows: pa.Table) -> int:
        """Return the new row count. Equal records are distinct within one request, and duplicates across requests."""
        if not len(rows):
            return 0
        content_columns = ", ".join(sorted(set(rows.column_names) - {"request"}))
        rows_with_digest = f"""
            select distinct on (digest) * exclude (request, content),
                xor(content, (row_number() over (partition by request, content) - 1)::uhugeint) as digest
            from (select *, md5_number(json_array({content_columns})) as content from incoming)"""
        times = rows["time_ns"].to_numpy()
        existing_rows = f"(from {table} where time_ns between {times.min()} and {times.max()})"
        with register_table(connection, "incoming", self._assign_seq(rows)):
            return _insert_new_rows(connection, table, rows_with_digest, existing_rows, rows)

    def _assign_seq(self, rows: pa.Table) -> pa.Table:
        return rows.append_column("seq", pa.array(np.arange(len(rows)) + self._store.reserve_seq_range(len(rows))))


def _insert_new_rows(
    connection: duckdb.DuckDBPyConnection, table: str, rows_with_digest: str, existing_rows: str, rows: pa.Table
) -> int:
    query = f"""
        select *, now()::timestamp as received_at
        from ({rows_with_digest}) anti join {existing_rows} using (digest)
        order by seq"""
    return insert_with_padding(connection, table, query, rows)


def _append_resource_scopes(connection: duckdb.DuckDBPyConnection, scopes: list[ResourceScope]) -> None:
    schema = pa.schema(dict.fromkeys(ResourceScope._fields, pa.string()) | {"origin_id": pa.uint64()})
    with register_table(connection, "incoming", pa.Table.from_pylist([scope._asdict() for scope in scopes], schema)):
        connection.execute("insert into raw_origins by name from incoming anti join raw_origins using (origin_id)")
