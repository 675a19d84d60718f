"""The backend for a store that is open in this process."""

import shutil
from collections.abc import Iterable, Mapping
from functools import partial
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa
from pydantic import BaseModel

from outcomegate.analyzer.gate.report import Report
from outcomegate.analyzer.queries.user_sql import run_user_sql
from outcomegate.app.backends.operations import Operation
from outcomegate.app.backends.request_window import submit_requests
from outcomegate.app.runtime.policy_source import record_source
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.config.analysis import AnalysisPolicy

if TYPE_CHECKING:
    from outcomegate.collector.otlp.signals import Signal


class LocalBackend:
    """A `Backend` that analyzes the store of `workspace` with `policy`."""

    def __init__(self, workspace: Workspace, policy: AnalysisPolicy) -> None:
        self.workspace = workspace
        self.policy = policy
        self._views_may_be_stale = False
        """Whether rows were added since the views were published. The views contain the prices of stored models."""

    def run_operation[Request: BaseModel, Result: BaseModel](
        self, operation: Operation[Request, Result], request: Request
    ) -> Result:
        run_handler = partial(operation.handler, self.workspace, self.policy, request)
        if not operation.writes:
            result = self.workspace.run_with_cache_recovery(run_handler)
            if isinstance(result, Report):
                record_source(result, self.policy)
            return result
        initial_seq = self.workspace.store.last_seq
        result = self.workspace.run_with_cache_recovery(run_handler)
        self._views_may_be_stale |= self.workspace.store.last_seq > initial_seq
        return result

    def run_sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        def run_query() -> pa.Table:
            with self.workspace.analyzer.open_session(self.policy, sql=query) as session:
                return run_user_sql(session, query, parameters, self.workspace.policy.limits)

        return self.workspace.run_with_cache_recovery(run_query)

    def ingest_requests(self, requests: Iterable[tuple[Signal, bytes]]) -> int:
        self._views_may_be_stale = True
        return submit_requests(self.workspace.ingest.submit, requests)

    def add_evidence(self, records: pa.Table) -> int:
        if not self.workspace.store.last_seq:  # Evidence changes no view, and publishing is fastest on an empty store.
            self.workspace.publish_views(self.policy)
        return self.workspace.writer.append_evidence(records, is_live=False)

    def write_backup(self, sink: IO[bytes]) -> None:
        with self.workspace.create_backup(self.policy) as path, path.open("rb") as backup_file:
            shutil.copyfileobj(backup_file, sink)

    def close(self) -> None:
        try:
            if self._views_may_be_stale:
                self.workspace.publish_views(self.policy)
        finally:
            self.workspace.close()
