"""Detects spans that are already stored, without an index on the table."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from outcomegate.collector.arrow_views import register_table

MAX_CACHED_SPANS = 12_000_000
_MAX_RUN_LENGTH = MAX_CACHED_SPANS // 4


class _SortedRun:
    """Sorted span ids, with a bitmap of their leading bits that avoids the binary search for most absent ids."""

    def __init__(self, ids: NDArray[np.uint64], max_start_ns: int) -> None:
        self.ids, self.max_start_ns = ids, max_start_ns
        self._shift = 64 - (8 * len(ids)).bit_length()
        is_occupied = np.zeros(2 ** (64 - self._shift), bool)
        is_occupied[self._get_slots(ids)] = True
        self._bitmap = np.packbits(is_occupied, bitorder="little")

    def contains_any(self, ids: NDArray[np.uint64]) -> bool:
        """Return whether any of `ids` is in the run."""
        slots = self._get_slots(ids)
        candidates = ids[self._bitmap[slots >> 3] >> (slots & 7) & 1 == 1]
        return bool((self.ids[self.ids.searchsorted(candidates) % len(self.ids)] == candidates).any())

    def _get_slots(self, ids: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (ids >> self._shift).view(np.int64)


class SpanIdFilter:
    """Caches the span ids of the latest rows, so that only possible duplicates are queried in the store.

    A span is a possible duplicate if its id is cached, or if it starts no later than an evicted span.
    """

    def __init__(self, connection: duckdb.DuckDBPyConnection) -> None:
        max_seq = connection.execute("select coalesce(max(seq), 0) from raw_spans").fetchall()[0][0]
        evicted_seq = max_seq - MAX_CACHED_SPANS
        evicted_query = f"select coalesce(max(start_ns)::hugeint, -1) from raw_spans where seq <= {evicted_seq}"
        self._max_evicted_start_ns: int = connection.execute(evicted_query).fetchall()[0][0]
        self._runs: list[_SortedRun] = []
        for seq in range(evicted_seq, max_seq, _MAX_RUN_LENGTH):
            run_query = f"select span_id, start_ns from raw_spans where seq > {seq} and seq <= {seq + _MAX_RUN_LENGTH}"
            self.add_spans(connection.sql(run_query).to_arrow_table())

    def filter_new_spans(self, connection: duckdb.DuckDBPyConnection, spans: pa.Table) -> pa.Table:
        """Return the first occurrence of each of `spans` that is not in the store."""
        ids = np.sort(spans["span_id"].to_numpy())
        if (ids[1:] == ids[:-1]).any():
            first_indexes = _index_span_keys(spans).group_by(["trace_id", "span_id"]).aggregate([("row_index", "min")])
            spans = spans.take(first_indexes["row_index_min"].sort())
        start_times = spans["start_ns"].to_numpy()
        if any(run.contains_any(ids) for run in self._runs):
            return _exclude_stored_spans(connection, spans, "true")
        if len(spans) and int(start_times.min()) <= self._max_evicted_start_ns:
            upper_bound = min(int(start_times.max()), self._max_evicted_start_ns)
            return _exclude_stored_spans(connection, spans, f"start_ns between {start_times.min()} and {upper_bound}")
        return spans

    def add_spans(self, spans: pa.Table) -> None:
        """Cache the ids of `spans`, and evict the oldest runs beyond `MAX_CACHED_SPANS`."""
        if not len(spans):
            return
        ids, max_start_ns = np.array(spans["span_id"].to_numpy()), pc.max(spans["start_ns"]).as_py()
        while self._runs and len(self._runs[-1].ids) <= min(2 * len(ids), _MAX_RUN_LENGTH - 1):
            run = self._runs.pop()
            ids, max_start_ns = np.concatenate((run.ids, ids)), max(max_start_ns, run.max_start_ns)
        ids.sort()
        self._runs.append(_SortedRun(ids, max_start_ns))
        while sum(len(run.ids) for run in self._runs[1:]) >= MAX_CACHED_SPANS:
            self._max_evicted_start_ns = max(self._max_evicted_start_ns, self._runs.pop(0).max_start_ns)


def _index_span_keys(spans: pa.Table) -> pa.Table:
    return spans.select(["trace_id", "span_id"]).append_column("row_index", pa.array(np.arange(len(spans))))


def _exclude_stored_spans(connection: duckdb.DuckDBPyConnection, spans: pa.Table, condition: str) -> pa.Table:
    query = f"select row_index from (from raw_spans where {condition}) join candidates using (span_id, trace_id)"
    with register_table(connection, "candidates", _index_span_keys(spans)):
        stored_indexes = connection.execute(query).fetchnumpy()["row_index"]
    return spans.take(np.setdiff1d(np.arange(len(spans)), stored_indexes))
