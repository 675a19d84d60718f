"""Brings the cache's second stage up to date, by recomputing each component of `dependency_edges` that has changed."""

import math
from dataclasses import replace

from outcomegate.analyzer.cache.scopes import fetch_seq_range, scan_tables, scope_trace_tables
from outcomegate.analyzer.cache.stages import SUMMARY_TABLES, TRACE_TABLES, TRIAL_TABLES, run_trial_stage
from outcomegate.analyzer.cache.watermarks import CacheStage
from outcomegate.analyzer.models.executor import open_executor
from outcomegate.analyzer.models.graph import ModelGraph
from outcomegate.analyzer.models.model import build_table_scan
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.core.config.analysis import AnalysisPolicy

_BATCH_FACTOR = 2
"""The records in a batch of this stage, as a multiple of those in a batch of the first."""
_CHUNK_FACTOR = 4
"""Likewise, the changed vertices whose components are searched at a time. DuckDB cannot spill that search."""


class TrialRefresh:
    """One refresh of `stage`, from the first stage's tables in `trace_schema`."""

    def __init__(self, stage: CacheStage, trace_schema: str, graph: ModelGraph, policy: AnalysisPolicy) -> None:
        self._stage = stage
        self._connection = stage.connection
        self._trace_schema = trace_schema
        self._policy = policy
        self._graph = graph.with_overrides(scan_tables(trace_schema, TRACE_TABLES)).with_overrides(
            {
                "evidence_rows": build_table_scan("raw_evidence", f"seq <= {stage.until}"),
                "vertex_changes": read_sql(__package__, "vertex_changes"),
            }
        )

    def advance_stage(self, batch_size: int) -> None:
        """Advance the stage to its `until`. `batch_size` is that of the first stage."""
        graph = self._graph.with_overrides(scan_tables(self._stage.schema, ["dependency_edges"]))
        query = graph.compile_query(read_sql(__package__, "invalidated_vertices"))
        self._connection.execute("create or replace temp table processed_vertices (vertex ubigint)")
        since = self._stage.since
        for until in self._list_chunk_ends(math.ceil(_CHUNK_FACTOR * batch_size)):
            chunk = replace(self._stage, since=since, until=until)
            with chunk.open_transaction():
                if since == self._stage.since:
                    self._add_edges()
                parameters = {"since": since or 0, "until": until, "batch_size": _BATCH_FACTOR * batch_size}
                self._connection.execute(f"create or replace temp table invalidated as {query}", parameters)
                self._connection.execute("insert into processed_vertices select vertex from invalidated")
                if self._stage.since is not None and self._delete_invalidated_rows() > batch_size:
                    chunk.reclaim_space()
                for batch in chunk.iterate_batches("invalidated"):
                    self._materialize_batch(f"from temp.invalidated where batch = {batch}")
                if until == self._stage.until:
                    self._replace_summaries()
            since = until

    def _list_chunk_ends(self, chunk_size: int) -> list[int]:
        since, until = self._stage.since or 0, self._stage.until
        if until - since <= chunk_size:
            return [until]
        query = f"""
            select seq from ({self._graph.build_query("vertex_changes")}) where seq > {since}
            qualify row_number() over (order by seq) % {chunk_size} = 0"""
        return sorted({seq for (seq,) in self._connection.execute(query).fetchall()} | {until})

    def _materialize_batch(self, batch: str) -> None:
        vertices = f"select vertex {batch}"
        overrides = scope_trace_tables(self._trace_schema, vertices, fetch_seq_range(self._connection, batch))
        in_range = fetch_seq_range(self._connection, batch, "evidence_seq").build_condition("seq")
        overrides["evidence_rows"] = build_table_scan(
            "raw_evidence", f"{in_range} and evidence_key(trial_id, trace_id, seq) in ({vertices})"
        )
        run_trial_stage(self._connection, self._graph.with_overrides(overrides), self._policy, self._stage.schema)

    def _replace_summaries(self) -> None:
        graph = self._graph.with_overrides(scan_tables(self._stage.schema, TRIAL_TABLES))
        for table in SUMMARY_TABLES:
            self._connection.execute(
                f"create or replace table {self._stage.schema}.{table} as {graph.build_query(table)}"
            )

    def _delete_invalidated_rows(self) -> int:
        """Return the number of rows deleted."""
        statements = (
            f"delete from {self._stage.schema}.{table} where {vertex} in (select vertex from invalidated)"
            for table, vertex in TRIAL_TABLES.items()
        )
        return sum(self._connection.execute(statement).fetchall()[0][0] for statement in statements)

    def _add_edges(self) -> None:
        """Edges are never removed, so what was once computed together is recomputed together."""
        schema, since = self._stage.schema, self._stage.since
        all_keys = scan_tables(schema, ["correlation_keys"])
        changed_graph = self._graph if since is None else self._scope_to_changes(since)
        with open_executor(self._connection, changed_graph) as executor:
            query = executor.build_query("correlation_keys")
            self._connection.execute(f"create or replace temp table new_keys as {query}")
        has_unknown_keys = self._insert_new_rows("correlation_keys", "from new_keys", "kind, key_hash")
        self._insert_edges(changed_graph.with_overrides(all_keys), "dependency_edges")
        if has_unknown_keys and since is not None:
            new_keys = {"correlation_keys": build_table_scan("temp.new_keys")}
            self._insert_edges(self._graph.with_overrides(new_keys), "shared_key_edges")

    def _scope_to_changes(self, since: int) -> ModelGraph:
        segments = f"{self._trace_schema}.segments"
        trace_hashes = f"select trace_hash from {segments} where max_seq > {since}"
        seq_range = fetch_seq_range(self._connection, f"from {segments} where trace_hash in ({trace_hashes})")
        evidence = build_table_scan("raw_evidence", f"seq > {since} and seq <= {self._stage.until}")
        overrides = scope_trace_tables(self._trace_schema, trace_hashes, seq_range) | {"evidence_rows": evidence}
        return self._graph.with_overrides(overrides)

    def _insert_edges(self, graph: ModelGraph, model: str) -> None:
        with open_executor(self._connection, graph) as executor:
            self._insert_new_rows("dependency_edges", executor.build_query(model), "source_vertex, target_vertex")

    def _insert_new_rows(self, table: str, query: str, key_columns: str) -> int:
        """Return the number of rows inserted."""
        table = f"{self._stage.schema}.{table}"
        if self._stage.since is None:
            statement = f"create table {table} as {query}"
        else:
            statement = f"insert into {table} from ({query}) anti join {table} using ({key_columns})"
        return int(self._connection.execute(statement).fetchall()[0][0])
