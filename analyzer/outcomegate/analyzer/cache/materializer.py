"""The cache of the models' results, kept up to date by running the same models on only what has changed.

Each stage is a schema named after the SQL and policy that made it, so a new price or verdict never reads a span again.
"""

import logging
from functools import lru_cache
from typing import Any

import duckdb

from outcomegate.analyzer.cache.scopes import SeqRange, scan_tables, scope_raw_rows, scope_trace_tables
from outcomegate.analyzer.cache.stages import (
    SUMMARY_TABLES,
    TRACE_TABLES,
    TRIAL_TABLES,
    compute_pipeline_fingerprint,
    compute_trace_fingerprint,
)
from outcomegate.analyzer.cache.trace_refresh import refresh_traces
from outcomegate.analyzer.cache.trial_refresh import TrialRefresh
from outcomegate.analyzer.cache.watermarks import CacheStage, evict_stages, fetch_watermarks, record_store_position
from outcomegate.analyzer.models.graph import ModelGraph
from outcomegate.analyzer.models.model import Model, build_table_scan
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.sql_expressions import quote_literal

ROWS_PER_MIB = 150
"""The first stage's batch size, at which it leaves about half of DuckDB's memory to other work."""
_LONG_ANALYSIS_ROWS = 1_000_000
_MAX_SEQS = """
    select generation, greatest(0, span_seq, log_seq), greatest(0, span_seq, log_seq, evidence_seq)
    from store_info,
        (select max(seq) as span_seq from raw_spans),
        (select max(seq) as log_seq from raw_logs),
        (select max(seq) as evidence_seq from raw_evidence)"""

_log = logging.getLogger(__name__)


class IncrementalMaterializer:
    """The cache's two stages under one policy."""

    def __init__(self, policy: AnalysisPolicy) -> None:
        self._policy = policy
        self.fingerprint = compute_pipeline_fingerprint(policy)
        self._trace_stage = f"traces_{compute_trace_fingerprint(policy)}"
        self._trial_stage = f"trials_{self.fingerprint}"
        self.uncached_models = ModelGraph.from_policy(policy)
        self.models = self.uncached_models.with_overrides(
            scan_tables(f"cache.{self._trace_stage}", TRACE_TABLES)
            | scan_tables(f"cache.{self._trial_stage}", [*TRIAL_TABLES, *SUMMARY_TABLES])
            | {"rates": build_table_scan(f"cache.{self._trial_stage}.model_rates")}
        )
        """The models, reading from the cache wherever it has them."""

    def refresh_stages(self, connection: duckdb.DuckDBPyConnection, batch_size: int) -> None:
        """Bring both stages up to the last commit. Only one refresh may run at a time."""
        [(generation, max_telemetry_seq, max_seq)] = connection.execute(_MAX_SEQS).fetchall()
        watermarks = fetch_watermarks(connection, generation)
        if watermarks.get(self._trial_stage) == max_seq and self._trace_stage in watermarks:
            return
        record_store_position(connection, max_seq)
        if not watermarks.keys() >= {self._trace_stage, self._trial_stage}:
            evict_stages(connection, generation, self._trace_stage, compute_pipeline_fingerprint(AnalysisPolicy()))
            watermarks.pop(self._trial_stage, None)
        if (backlog := max_seq - watermarks.get(self._trial_stage, 0)) > _LONG_ANALYSIS_ROWS:
            _log.warning("Analysing about %s rows. Later queries reuse this work.", f"{backlog:,}")
        traces, trials = (
            CacheStage(connection, name, generation, watermarks.get(name), until)
            for name, until in ((self._trace_stage, max_telemetry_seq), (self._trial_stage, max_seq))
        )
        if traces.since != traces.until:
            refresh_traces(traces, self.uncached_models, self._policy, batch_size)
        TrialRefresh(trials, traces.schema, self.uncached_models, self._policy).advance_stage(batch_size)

    def build_trial_overrides(self, links: list[dict[str, Any]], evidence_seqs: list[int]) -> dict[str, Model]:
        """Return overrides that restrict the models to some rows of `trial_links` and of the evidence."""
        seq_range = SeqRange(
            min((link["min_seq"] for link in links), default=0), max((link["max_seq"] for link in links), default=0)
        )
        trace_ids = f"select unnest([{', '.join(quote_literal(link['trace_id']) for link in links)}]::varchar[])"
        trace_hashes = f"select text_key(trace_id) from ({trace_ids}) as traces(trace_id)"
        return {
            **scope_trace_tables(f"cache.{self._trace_stage}", trace_hashes, seq_range),
            **scope_raw_rows(seq_range, f"trace_id in ({trace_ids})"),
            "evidence_rows": build_table_scan("raw_evidence", f"seq in ({', '.join(map(str, evidence_seqs or [0]))})"),
        }


def get_materializer(policy: AnalysisPolicy) -> IncrementalMaterializer:
    """Return the materializer for `policy`. Recent ones are reused."""
    return _create_materializer(policy.model_dump_json(exclude_unset=True, include=set(AnalysisPolicy.model_fields)))


@lru_cache(maxsize=16)
def _create_materializer(policy_json: str) -> IncrementalMaterializer:
    return IncrementalMaterializer(AnalysisPolicy.model_validate_json(policy_json))
