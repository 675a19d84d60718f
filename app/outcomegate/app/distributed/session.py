"""Sessions on a cluster's results. A table is fetched to this machine when a query first needs it."""

from collections.abc import Iterable
from datetime import datetime

import duckdb

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.cache.stages import TRACE_TABLES, TRIAL_TABLES
from outcomegate.analyzer.models.graph import ModelGraph
from outcomegate.analyzer.models.model import build_table_scan
from outcomegate.app.backends.local import LocalBackend
from outcomegate.app.distributed.plan import PartitionedResults
from outcomegate.app.exports.load import load_files
from outcomegate.collector.parquet.reading import ExportFile
from outcomegate.core.config.analysis import AnalysisPolicy

_RESULT_TABLES = {table: table for table in (*TRACE_TABLES, *TRIAL_TABLES)} | {"rates": "model_rates"}
"""For each model that the cluster computes, the name of its table there."""
_RAW_TABLES = ("raw_spans", "raw_logs", "raw_metric_points", "raw_evidence")


class ResultLoader:
    """Loads tables from `results`, and raw rows from `files`, into the empty store of `backend`."""

    def __init__(self, backend: LocalBackend, files: list[ExportFile], results: PartitionedResults) -> None:
        self._backend = backend
        self._files = files
        self._results = results
        self._loaded_tables: set[str] = set()

    def create_session(self, connection: duckdb.DuckDBPyConnection, policy: AnalysisPolicy, now: datetime) -> Session:
        """Return a session whose models read the cluster's results."""
        overrides = {model: build_table_scan(f"store.fetched_{table}") for model, table in _RESULT_TABLES.items()}
        return _DistributedSession(
            self, connection, ModelGraph.from_policy(policy).with_overrides(overrides), policy, now
        )

    def load_tables(self, names: Iterable[str]) -> None:
        """Load those of `names` that are results or raw tables and have not been loaded."""
        for name in sorted(set(names) & {*_RESULT_TABLES, *_RAW_TABLES} - self._loaded_tables):
            if name in _RESULT_TABLES or name == "raw_evidence":
                self._load_result(_RESULT_TABLES.get(name, name))
            else:
                load_files(self._backend, [file for file in self._files if f"raw_{file.entry.table}" == name])
            self._loaded_tables.add(name)

    def _load_result(self, table: str) -> None:
        target = table if table == "raw_evidence" else f"store.fetched_{table}"
        new_rows = f"anti join {target} using (price_key)" if table == "model_rates" else ""
        for rows in self._results.fetch_table(table):
            with self._backend.workspace.store.open_transaction() as connection:
                connection.register("incoming_rows", rows)
                connection.execute(f"create table if not exists {target} as from incoming_rows limit 0")
                connection.execute(f"insert into {target} by name from incoming_rows {new_rows}")
                connection.unregister("incoming_rows")


class _DistributedSession(Session):
    def __init__(
        self,
        loader: ResultLoader,
        connection: duckdb.DuckDBPyConnection,
        models: ModelGraph,
        policy: AnalysisPolicy,
        now: datetime,
    ) -> None:
        super().__init__(connection, models, policy, now)
        self._loader = loader

    def create_views(self, names: Iterable[str]) -> None:
        """Also load the tables that `names`, which may be raw tables too, depend on."""
        names = list(names)
        required = self.models.resolve_dependencies(name for name in names if name in self.models.models)
        self._loader.load_tables(
            [*names, *required, *(table for name in required for table in self.models.models[name].inputs)]
        )
        super().create_views(names)
