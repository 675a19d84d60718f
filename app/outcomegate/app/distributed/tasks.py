"""What a worker does with one partition. A task is deterministic, so it may be run again anywhere.

A row belongs to a vertex of `dependency_edges`: its trace, or what its evidence references. Its first partition is
`vertex % partition_count`.
"""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from outcomegate.analyzer.cache.scopes import scan_tables
from outcomegate.analyzer.cache.stages import (
    TRACE_TABLES,
    TRIAL_TABLES,
    compute_pipeline_fingerprint,
    run_trace_stage,
    run_trial_stage,
)
from outcomegate.analyzer.models.catalog import SETUP_SQL
from outcomegate.analyzer.models.graph import ModelGraph
from outcomegate.analyzer.models.model import build_table_scan
from outcomegate.app.distributed.shuffle import PARTITION, ShuffleBlock, Tables, deserialize_tables, serialize_tables
from outcomegate.collector.parquet.columns import EVIDENCE_IDENTITY, build_raw_rows_query, build_resource_scopes_query
from outcomegate.collector.parquet.reading import ExportFile, read_export_files, renumber_rows
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.errors import UserError
from outcomegate.core.storage.padding import insert_with_padding
from outcomegate.core.storage.store import MIGRATIONS

TRIAL_RESULTS = (*TRIAL_TABLES, "model_rates", "raw_evidence")

_SCHEMA = "memory.stage"
_EVIDENCE_VERTEX = "evidence_key(trial_id, trace_id, seq)"
_MEMORY_LIMIT = "2GiB"


@dataclass(frozen=True)
class Job:
    """What all tasks share. A worker must compute the same `fingerprint`."""

    policy: AnalysisPolicy
    partition_count: int
    fingerprint: str


def read_files(job: Job, files: list[ExportFile], first_seq: int) -> Tables:
    """Return the rows of `files`, which are of one table, numbered from `first_seq` and with their partitions."""
    table = files[0].entry.table
    with _open_database(job, {"exported": renumber_rows(read_export_files(files), first_seq)}) as connection:
        rows = build_raw_rows_query(table, "exported")
        if table == "evidence":
            return {table: _assign_partitions(connection, job, f"select *, {_EVIDENCE_VERTEX} as vertex from ({rows})")}
        connection.execute(f"insert into raw_origins by name {build_resource_scopes_query('exported')}")
        with_trace = rows
        if table == "logs":
            graph = ModelGraph.from_policy(job.policy).with_overrides({"log_rows": rows})
            with_trace = graph.prune_unused_rules(connection, job.policy).build_query("logs_with_trace")
        connection.execute(f"""
            create temp table vertices as
            select seq, origin_id, text_key(trace_id) as vertex from ({with_trace}) where trace_id is not null""")
        # Each resource scope goes only where it is used: there may be as many as trials.
        uses = f"select distinct origin_id, vertex % {job.partition_count} as vertex from vertices"
        return {
            table: _assign_partitions(
                connection, job, f"from ({rows}) join (select seq, vertex from vertices) using (seq)"
            ),
            "origins": _assign_partitions(connection, job, f"from raw_origins join ({uses}) using (origin_id)"),
        }


def run_traces(job: Job, *blocks: ShuffleBlock) -> tuple[ShuffleBlock, ShuffleBlock]:
    """Return all that the second stage needs of this partition, and its `correlation_keys`."""
    inputs = _read_blocks(blocks)
    with _open_database(job, {}) as connection:
        for table, identity in (("spans", "trace_id, span_id"), ("logs", "digest"), ("origins", "origin_id")):
            if table in inputs:
                _insert_distinct(connection, f"raw_{table}", inputs.pop(table), identity)
        run_trace_stage(connection, ModelGraph.from_policy(job.policy), job.policy, _SCHEMA)
        no_evidence = "select *, false as said_again from raw_evidence"
        evidence = inputs.get("evidence") or connection.sql(no_evidence).to_arrow_table()
        connection.register("evidence", evidence)
        keys = connection.sql(_build_trial_graph(job, "temp.evidence").build_query("correlation_keys")).to_arrow_table()
        results = _fetch_tables(connection, TRACE_TABLES) | {"evidence": evidence}
        return serialize_tables(results), serialize_tables({"all_keys": keys})


def find_edges(job: Job, trace_results: ShuffleBlock, correlation_keys: ShuffleBlock) -> pa.Table:
    """Return this partition's `dependency_edges`, given the `correlation_keys` of all partitions."""
    with _open_database(job, deserialize_tables(trace_results, correlation_keys)) as connection:
        overrides = {"correlation_keys": build_table_scan("all_keys")}
        query = _build_trial_graph(job, "temp.evidence").with_overrides(overrides).build_query("dependency_edges")
        return connection.sql(f"select distinct * from ({query})").to_arrow_table()


def regroup_rows(job: Job, trace_results: ShuffleBlock, moves: pa.Table) -> Tables:
    """Return the partition's rows with the partitions of their components. `moves` gives the roots of some vertices."""
    sources = {table: (f"{_SCHEMA}.{table}", "trace_hash") for table in TRACE_TABLES}
    sources["evidence"] = ("evidence", _EVIDENCE_VERTEX)
    query = (
        "select source.*, coalesce(root_vertex, {1}) as vertex from {0} as source left join moves on moved_vertex = {1}"
    )
    with _open_database(job, deserialize_tables(trace_results) | {"moves": moves}) as connection:
        return {table: _assign_partitions(connection, job, query.format(*source)) for table, source in sources.items()}


def run_trials(job: Job, partition: int, *blocks: ShuffleBlock) -> ShuffleBlock:
    """Return the TRIAL_RESULTS of the components in `blocks`."""
    with _open_database(job, _read_blocks(blocks)) as connection:
        # Numbered in the order of receipt, and unlike the records of any other partition.
        seq = f"row_number() over (order by received_at, seq) * {job.partition_count} + {partition}"
        connection.execute(f"""
            insert into raw_evidence by name select * exclude said_again replace ({seq} as seq)
            from (select distinct on ({EVIDENCE_IDENTITY}) * from evidence order by received_at, seq)""")
        run_trial_stage(connection, _build_trial_graph(job, "raw_evidence"), job.policy, _SCHEMA)
        return serialize_tables(_fetch_tables(connection, TRIAL_RESULTS))


@contextmanager
def _open_database(job: Job, tables: Tables) -> Iterator[duckdb.DuckDBPyConnection]:
    """Yield a connection to an empty store in memory that also has `tables`."""
    if compute_pipeline_fingerprint(job.policy) != job.fingerprint:
        raise UserError("a Ray worker has another release of Outcomegate, DuckDB or genai-prices than this machine")
    settings: dict[str, str | int] = {
        "threads": 1,
        "memory_limit": _MEMORY_LIMIT,
        "arrow_lossless_conversion": True,
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
    }
    with (
        tempfile.TemporaryDirectory(prefix="outcomegate-") as spill_directory,
        duckdb.connect(config={**settings, "temp_directory": spill_directory}) as connection,
    ):
        connection.execute(f"set timezone = 'UTC'; create schema {_SCHEMA}; {SETUP_SQL}")
        for script in MIGRATIONS:
            connection.execute(script.read_text(encoding="utf-8"))
        for name, rows in tables.items():
            if name in TRACE_TABLES:
                connection.from_arrow(rows).to_table(f"{_SCHEMA}.{name}")
            else:
                connection.register(name, rows)
        yield connection


def _build_trial_graph(job: Job, evidence_table: str) -> ModelGraph:
    overrides = scan_tables(_SCHEMA, TRACE_TABLES) | {"evidence_rows": build_table_scan(evidence_table)}
    return ModelGraph.from_policy(job.policy).with_overrides(overrides)


def _read_blocks(blocks: Iterable[ShuffleBlock]) -> dict[str, pa.Table]:
    return {name: rows.drop_columns(PARTITION) for name, rows in deserialize_tables(*blocks).items()}


def _assign_partitions(connection: duckdb.DuckDBPyConnection, job: Job, query: str) -> pa.Table:
    """Return the rows of `query`, with the PARTITION of each in place of its column `vertex`."""
    partition = f"(vertex % {job.partition_count})::integer as {PARTITION}"
    return connection.sql(f"select * exclude vertex, {partition} from ({query})").to_arrow_table()


def _insert_distinct(connection: duckdb.DuckDBPyConnection, table: str, rows: pa.Table, identity: str) -> None:
    connection.register("incoming_rows", rows)
    query = f"from incoming_rows where seq in (select min(seq) from incoming_rows group by {identity})"
    insert_with_padding(
        connection, table, query if "seq" in rows.column_names else "select distinct * from incoming_rows", rows
    )
    connection.unregister("incoming_rows")


def _fetch_tables(connection: duckdb.DuckDBPyConnection, tables: Iterable[str]) -> dict[str, pa.Table]:
    schemas = {table: "memory.main" if table.startswith("raw_") else _SCHEMA for table in tables}
    return {table: connection.sql(f"from {schema}.{table}").to_arrow_table() for table, schema in schemas.items()}
