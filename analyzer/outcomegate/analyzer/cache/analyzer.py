"""Opens query sessions on a store, each under its own policy and on one consistent snapshot."""

import glob
import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import duckdb

from outcomegate.analyzer.cache.materializer import ROWS_PER_MIB, IncrementalMaterializer, get_materializer
from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.cache.watermarks import create_metadata_tables, is_derived_from_store
from outcomegate.analyzer.models.catalog import SETUP_SQL, VIEWS
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.errors import BusyError, UserError
from outcomegate.core.sql_expressions import quote_literal
from outcomegate.core.storage.permissions import create_owner_only_database
from outcomegate.core.time import to_naive_utc

Connect = Callable[[], AbstractContextManager[duckdb.DuckDBPyConnection]]
SessionFactory = Callable[[duckdb.DuckDBPyConnection, AnalysisPolicy, datetime], Session]

_ROW_GROUP_SIZE = 32_768
"""Smaller than a batch, so that a refresh writes to the file in parallel, and not to its write-ahead log."""
_MIN_BATCH_SIZE = 200
_OUT_OF_MEMORY = re.compile(r"iB used\)")
"""Occurs in DuckDB's out-of-memory errors, also in those that it reports as a failed commit."""
_RAW_VIEWS = {"spans", "logs", "metric_points", "gate_reports", "report_deliveries"}
_DERIVED_VIEW = re.compile("|".join(VIEWS.keys() - _RAW_VIEWS), re.IGNORECASE)
_log = logging.getLogger(__name__)


class Analyzer:
    """Keeps the cache of one store, and opens sessions on it."""

    def __init__(self, connect: Connect, cache_path: Path | None, memory_mib: int) -> None:
        """`connect` returns a new connection that uses `store`. Without `cache_path`, the cache is in memory."""
        self._connect_to_store = connect
        self._cache_path = cache_path
        self._refresh_lock = threading.Lock()
        self.batch_size = ROWS_PER_MIB * memory_mib
        self.session_factory: SessionFactory | None = None
        """If set, it creates the sessions, whose models then have another source than the cache."""
        self.prepare_instance()

    def prepare_instance(self) -> None:
        """Attach the cache and define the macros in a DuckDB instance that has only the store."""
        self.is_disk_full = False
        """Whether the cache is in memory because its file could not be written."""
        with self._connect_to_store() as connection:
            try:
                _attach_cache(connection, self._cache_path)
                is_usable = is_derived_from_store(connection)
            except duckdb.Error:
                is_usable = False
            if not is_usable:
                self._recreate_cache(connection)
            connection.execute(f"use memory; {SETUP_SQL}")

    @contextmanager
    def open_session(
        self, policy: AnalysisPolicy, now: datetime | None = None, *, sql: str | None = None
    ) -> Iterator[Session]:
        """Yield a session that sees every commit so far. A lone `sql` that needs no cache skips the refresh."""
        now = now or datetime.now(UTC)
        with self._connect() as connection:
            connection.execute("set variable now = ?", [to_naive_utc(now)])
            if self.session_factory:
                yield self.session_factory(connection, policy, now)
                return
            materializer = get_materializer(policy)
            if sql is None or _DERIVED_VIEW.search(sql):
                with self._refresh_lock:
                    self._refresh_with_fallback(materializer)
                    connection.execute("begin; from cache.stages limit 1; from store_info").fetchall()
            yield Session(connection, materializer.models, policy, now)

    def refresh_cache(self, policy: AnalysisPolicy) -> None:
        """Bring the cache up to date under `policy`."""
        with self.open_session(policy):
            pass

    def _refresh_with_fallback(self, materializer: IncrementalMaterializer) -> None:
        """If the cache's file cannot be written, continue with a cache in memory."""
        try:
            self._refresh_with_retry(materializer, self.batch_size)
        except (duckdb.IOException, duckdb.TransactionException) as error:
            if self.is_disk_full:
                raise
            _log.warning("keeping the cache in memory after: %s", error)
            with self._connect() as connection:
                self._attach_cache_in_memory(connection)
            self._refresh_with_retry(materializer, self.batch_size)

    def _refresh_with_retry(self, materializer: IncrementalMaterializer, batch_size: int) -> None:
        """If DuckDB runs out of memory, retry with a quarter of `batch_size`, down to _MIN_BATCH_SIZE."""
        with self._connect() as connection:
            try:
                return materializer.refresh_stages(connection, batch_size)
            except (duckdb.OutOfMemoryException, duckdb.TransactionException) as error:
                if not _OUT_OF_MEMORY.search(str(error)):
                    raise
                if batch_size < _MIN_BATCH_SIZE:
                    raise duckdb.OutOfMemoryException(str(error)) from None
        return self._refresh_with_retry(materializer, batch_size // 4)

    def _recreate_cache(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._remove_cache(connection)
        try:
            _attach_cache(connection, self._cache_path)
        except duckdb.OperationalError:
            self._attach_cache_in_memory(connection)

    def _attach_cache_in_memory(self, connection: duckdb.DuckDBPyConnection) -> None:
        self._remove_cache(connection)
        _attach_cache(connection, None)
        self.is_disk_full = True

    def _remove_cache(self, connection: duckdb.DuckDBPyConnection) -> None:
        with suppress(duckdb.Error):  # Its last checkpoint may fail too; it is detached all the same.
            connection.execute("detach database if exists cache")
        if self._cache_path:
            discard_cache(self._cache_path)

    @contextmanager
    def _connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        with self._connect_to_store() as connection:
            try:
                connection.execute("set search_path = 'memory.main,store.main'")
                yield connection
            except duckdb.OutOfMemoryException as error:
                if "offload" in str(error):
                    raise BusyError("the query needs to spill to the store's disk, which is full") from None
                raise UserError(f"{str(error).splitlines()[0]}; select less, or raise limits.memory_mib") from None
            except duckdb.InterruptException:
                raise BusyError("the query was interrupted because the store is closing") from None


def discard_cache(path: Path) -> None:
    """Delete the cache at `path`, which must not be attached, and its write-ahead logs."""
    for file in (path, *path.parent.glob(f"{glob.escape(path.name)}.wal*")):
        file.unlink(missing_ok=True)


def _attach_cache(connection: duckdb.DuckDBPyConnection, path: Path | None) -> None:
    if path:
        create_owner_only_database(connection, path)
    location = quote_literal(str(path or ":memory:"))
    connection.execute(f"attach {location} as cache (type duckdb, row_group_size {_ROW_GROUP_SIZE})")
    # A checkpoint would merge most of the row groups that a backlog leaves, and the file would keep their old blocks.
    connection.execute("set max_vacuum_tasks = 2")
    create_metadata_tables(connection)
