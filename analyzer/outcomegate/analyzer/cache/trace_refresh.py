"""Brings the cache's first stage up to date, by recomputing each trace that has a new row."""

from dataclasses import replace

from outcomegate.analyzer.cache.scopes import SeqRange, build_trace_conditions, fetch_seq_range, scope_raw_rows
from outcomegate.analyzer.cache.stages import run_trace_stage
from outcomegate.analyzer.cache.watermarks import CacheStage
from outcomegate.analyzer.models.executor import open_executor
from outcomegate.analyzer.models.graph import ModelGraph
from outcomegate.analyzer.models.model import build_empty_model, build_table_scan
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.core.config.analysis import AnalysisPolicy

_NO_SEGMENTS = build_empty_model("trace_hash ubigint, min_seq bigint, max_seq bigint, record_count bigint")


def refresh_traces(stage: CacheStage, graph: ModelGraph, policy: AnalysisPolicy, batch_size: int) -> None:
    """Advance `stage` to `stage.until`, committing after about `batch_size` records at a time."""
    connection = stage.connection
    with stage.open_transaction():
        _find_changed_traces(stage, graph, batch_size)
        for batch in stage.iterate_batches("changed_traces"):
            traces = f"from temp.changed_traces where batch = {batch}"
            trace_hashes = f"select trace_hash {traces}"
            known_range = fetch_seq_range(connection, f"{traces} and is_known")
            if known_range.max_seq:
                for table, condition in build_trace_conditions(trace_hashes, known_range).items():
                    connection.execute(f"delete from {stage.schema}.{table} where {condition}")
            in_batch = f"text_key(trace_id) in ({trace_hashes})"
            overrides = scope_raw_rows(fetch_seq_range(connection, traces), in_batch)
            overrides["scoped_logs"] = replace(
                graph.models["scoped_logs"],
                sql=f"from logs_with_trace where {in_batch}",
                declared_inputs=("logs_with_trace",),
            )
            run_trace_stage(connection, graph.with_overrides(overrides), policy, stage.schema)


def _find_changed_traces(stage: CacheStage, graph: ModelGraph, batch_size: int) -> None:
    segments = _NO_SEGMENTS if stage.since is None else build_table_scan(f"{stage.schema}.segments")
    new_rows = scope_raw_rows(SeqRange((stage.since or 0) + 1, stage.until))
    with open_executor(stage.connection, graph.with_overrides(new_rows | {"segments": segments})) as executor:
        query = executor.compile_query(read_sql(__package__, "changed_traces"))
        stage.connection.execute(f"create or replace temp table changed_traces as {query}", {"batch_size": batch_size})
