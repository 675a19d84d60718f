"""An open store with its writer and analyzer, as used by a server or by a command that runs without one."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from outcomegate.analyzer.cache.analyzer import Analyzer, discard_cache
from outcomegate.analyzer.cache.materializer import ROWS_PER_MIB
from outcomegate.analyzer.cache.store_views import StoreViews
from outcomegate.app.runtime.privacy import create_redactor
from outcomegate.app.runtime.verifier_state import VerifierState
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.config.loading import Policy
from outcomegate.core.storage import compaction
from outcomegate.core.storage.corruption import CorruptFileError
from outcomegate.core.storage.store import Store, quote_path

if TYPE_CHECKING:
    from outcomegate.collector.pipeline.ingest import Ingest
    from outcomegate.collector.pipeline.writer import Writer

COMMAND_MEMORY_MIB = 1536

_log = logging.getLogger(__name__)


class Workspace:
    """The open store at `path`. `memory_mib` is the memory limit unless `policy.limits.memory_mib` is set."""

    def __init__(self, path: Path, policy: Policy | None = None, memory_mib: int = COMMAND_MEMORY_MIB) -> None:
        self.policy = policy or Policy()
        """The policy of this process. A server replaces it when its file changes."""
        self.stop_event = threading.Event()
        """Set when the server begins to stop, so that long operations return early."""
        self.verifier_state = VerifierState()
        self._default_memory_mib = memory_mib
        self.maintenance_lock = threading.RLock()
        """Serializes deletion, copying of the store and changes to its schema."""
        memory_mib = self.policy.limits.memory_mib or memory_mib
        self.store = Store(path, memory_mib)
        self._cache_path = Path(f"{path}.cache")
        self._cache_reset_count = 0
        self._store_corruption_messages: set[str] = set()
        """Messages of the errors that recurred on an empty cache."""
        try:
            self.analyzer = Analyzer(self.store.connect, self._cache_path, memory_mib)
            self._disable_external_access()
        except BaseException:
            self.store.close()
            raise
        self.store.on_reopen = self._configure_reopened_database

    # The decoders are slow to import, and a read-only command does not use them.
    @cached_property
    def writer(self) -> Writer:
        """The writer that redacts and commits rows, created on first use."""
        from outcomegate.collector.pipeline.writer import Writer

        return Writer(self.store, create_redactor(self.policy, self.store.path))

    @cached_property
    def ingest(self) -> Ingest:
        """The queue of OTLP requests for `writer`, created on first use."""
        from outcomegate.collector.pipeline.ingest import Ingest

        return Ingest(self.writer)

    def apply_policy(self, policy: Policy) -> None:
        """Switch to the privacy rules and limits of `policy`. Nothing changes if its privacy key cannot be read."""
        self.writer.redactor = create_redactor(policy, self.store.path)
        self.policy = policy
        memory_mib = policy.limits.memory_mib or self._default_memory_mib
        self.store.set_memory_limit(memory_mib)
        self.analyzer.batch_size = ROWS_PER_MIB * memory_mib

    def run_with_cache_recovery[Result](self, function: Callable[[], Result]) -> Result:
        """Return the result of `function`. If it reads a corrupt block, discard the cache and call it again.

        A second failure means that the store itself is corrupt. The calling thread must have no open connection.
        """
        reset_count = self._cache_reset_count
        try:
            return function()
        except CorruptFileError as error:
            if str(error) in self._store_corruption_messages:
                raise
        with self.maintenance_lock:
            if reset_count == self._cache_reset_count:  # Otherwise another thread already reset the cache.
                with self.store.lock_exclusive():
                    self.store.reopen(lambda: discard_cache(self._cache_path))
                self._cache_reset_count += 1
                _log.warning("rebuilding the cache %s after reading a corrupt block", self._cache_path)
        try:
            return function()
        except CorruptFileError as error:
            self._store_corruption_messages.add(str(error))
            raise

    def publish_views(self, policy: AnalysisPolicy) -> None:
        """Refresh the cache, and update the views in the store file, for `policy`."""

        def build_views() -> StoreViews:
            with self.analyzer.open_session(policy) as session:
                return StoreViews(session)

        with self.maintenance_lock:
            views = self.run_with_cache_recovery(build_views)
            if not views.is_current:
                with self.store.open_transaction() as connection:
                    views.write_views(connection)
                with suppress(duckdb.TransactionException):  # An open read transaction defers the checkpoint.
                    self.store.checkpoint()

    @contextmanager
    def create_backup(self, policy: AnalysisPolicy) -> Iterator[Path]:
        """Yield the path of a snapshot of the store with views for `policy`. The file is deleted on exit."""
        with self.maintenance_lock, ExitStack() as cleanup:

            def copy_store() -> tuple[compaction.StoreCopy, StoreViews]:
                cleanup.close()  # A reset of the cache detaches the copy of the first attempt.
                copy = cleanup.enter_context(compaction.copy_store(self.store))
                with self.analyzer.open_session(policy) as session:
                    return copy, StoreViews(session, ignore_existing=True)

            copy, views = self.run_with_cache_recovery(copy_store)
            with copy.open_transaction() as connection:
                views.write_views(connection)
                compaction.mark_as_backup(connection)
            copy.close()
            yield copy.path

    def compact_store(self) -> None:
        """If rows were deleted, rewrite the store and discard the cache, which frees the space and erases the data."""
        with self.maintenance_lock:
            if compaction.needs_compaction(self.store):
                compaction.compact_store(self.store, lambda: discard_cache(self._cache_path))

    def close(self) -> None:
        """Commit the queued requests and close the store."""
        if "ingest" in vars(self):
            self.ingest.close()
        self.store.close()

    def _configure_reopened_database(self) -> None:
        self.analyzer.prepare_instance()
        self._disable_external_access()

    def _disable_external_access(self) -> None:
        with self.store.connect() as connection:
            connection.execute(f"set allowed_directories = [{quote_path(self.store.temporary_directory)}]")
            connection.execute("set enable_external_access = false")
