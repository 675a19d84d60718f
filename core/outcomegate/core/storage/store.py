"""Opens, migrates and locks the DuckDB file, and serializes its write transactions."""

import fcntl
import logging
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib.resources import files
from pathlib import Path

import duckdb

from outcomegate.core.errors import BusyError, UserError
from outcomegate.core.secret_files import open_owner_only
from outcomegate.core.storage.connections import ConnectionRegistry
from outcomegate.core.storage.corruption import CorruptFileError, describe_corruption
from outcomegate.core.storage.permissions import create_owner_only_database, create_owner_only_wal
from outcomegate.core.storage.write_sessions import WriteSession, has_foreign_commits

MIGRATIONS = sorted((files(__package__) / "migrations").iterdir(), key=lambda script: script.name)
STORE_FORMAT = len(MIGRATIONS)
SEQUENCED_TABLES = ("raw_spans", "raw_logs", "raw_metric_points", "raw_evidence")
_MIB_PER_THREAD = 200

_log = logging.getLogger(__name__)


class StoreLockedError(BusyError):
    """Another process has the store open."""


class Store:
    """An open store, attached as `store` to a dedicated DuckDB instance.

    The instance is replaced after a compaction, and after a failed checkpoint has invalidated it.
    """

    def __init__(self, path: Path, memory_mib: int) -> None:
        self.path = path
        self.temporary_directory = Path(f"{path}.tmp")
        """An owner-only directory for spill files and unfinished copies. It is deleted on close."""
        self.on_reopen: Callable[[], None] = lambda: None
        """Called after the DuckDB instance has been replaced."""
        self.deletion_count = 0
        """Incremented by each deletion of rows."""
        self.connections = ConnectionRegistry()
        self._memory_mib = memory_mib
        self._write_lock = threading.RLock()
        self._write_failed = self._is_closed = False
        self._last_seq = 0
        with ExitStack() as cleanup:
            cleanup.enter_context(_lock_store(path))
            shutil.rmtree(self.temporary_directory, ignore_errors=True)
            cleanup.callback(shutil.rmtree, self.temporary_directory, ignore_errors=True)
            self._open_database()
            self._cleanup = cleanup.pop_all()
        self._session = WriteSession(self._last_seq + 1)
        self._has_committed = False

    @contextmanager
    def connect(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a new connection whose default database is `store`. The store is not reopened while it is in use."""
        self._recover_database()
        with self._translate_corruption(), self.connections.lock_shared(self._create_connection) as connection:
            yield connection

    @contextmanager
    def open_transaction(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield the only write connection in a transaction, which is durable when the block ends."""
        if self._write_failed:
            self._recover_database()
        with self._write_lock, self._translate_corruption():
            try:
                self._writer.begin()
                yield self._writer
                self._session.record_commit(self._writer, may_be_first=not self._has_committed)
                create_owner_only_wal(self.path)
                self._writer.commit()
                self._has_committed = True
            except BaseException as error:
                self._write_failed = True
                with suppress(duckdb.Error):
                    self._writer.rollback()
                if isinstance(error, duckdb.OperationalError | duckdb.FatalException | duckdb.ConnectionException):
                    raise BusyError(f"cannot write to the store: {error}") from error
                raise
            self._write_failed = False

    def reserve_seq_range(self, row_count: int) -> int:
        """Reserve `row_count` consecutive `seq` values and return the first. Call it inside `open_transaction`."""
        self._last_seq += row_count
        return self._last_seq - row_count + 1

    @property
    def last_seq(self) -> int:
        """The highest reserved `seq`. Every row up to it has been committed, or never will be."""
        with self._write_lock:
            return self._last_seq

    def set_memory_limit(self, memory_mib: int) -> None:
        """Set DuckDB's memory limit to `memory_mib`. If more is in use, it takes effect when the store is reopened."""
        if memory_mib != self._memory_mib:
            self._memory_mib = memory_mib
            try:
                with self.connect() as connection:
                    self._apply_memory_limit(connection)
            except duckdb.Error as error:
                _log.warning("the memory limit of %d MiB takes effect after a restart: %s", memory_mib, error)

    def checkpoint(self) -> None:
        """Merge the write-ahead log into the file. Call it after schema changes, which are riskier to replay."""
        with self._write_lock, self._translate_corruption():
            self._writer.execute("checkpoint store")

    @contextmanager
    def lock_exclusive(self, *, interrupt: bool = False) -> Iterator[None]:
        """Block other threads' reads and writes, after waiting for running queries or, with `interrupt`, ending them.

        Writes continue during that wait.
        """
        with self.connections.lock_exclusive(interrupt=interrupt), self._write_lock:
            yield

    def reopen(self, while_closed: Callable[[], None] = lambda: None) -> None:
        """Replace the DuckDB instance, calling `while_closed` in between. Call it inside `lock_exclusive`."""
        if self._is_closed:
            raise BusyError("the store is closed")
        self._database.close()
        try:
            while_closed()
        finally:
            self._open_database()
            self.on_reopen()

    def close(self) -> None:
        """Interrupt running queries, close the file and release its lock."""
        with self.lock_exclusive(interrupt=True), self._cleanup:
            self._is_closed = True
            self._database.close()

    @contextmanager
    def _translate_corruption(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, OSError, UserError) as error:
            if detail := describe_corruption(error):
                raise CorruptFileError(f"the store {self.path} is corrupt; restore a backup. {detail}") from None
            raise

    def _create_connection(self) -> duckdb.DuckDBPyConnection:
        connection = self._database.cursor()
        connection.execute("use store")
        return connection

    def _recover_database(self) -> None:
        """Reopen the store if its instance has been invalidated."""
        if self.connections.is_locked_by_current_thread or not (error := self._probe_database()):
            return
        with self.lock_exclusive(interrupt=True):
            if self._probe_database():
                self.reopen()
                _log.warning("reopened the store after an error: %s", error)

    def _probe_database(self) -> duckdb.Error | None:
        """Return the error that makes the instance unusable, or None if it works."""
        try:
            with self.connections.lock_shared(self._create_connection) as connection:
                connection.execute("from store_info")
        except duckdb.InterruptException, duckdb.OutOfMemoryException:
            pass
        except duckdb.Error as error:
            return error
        return None

    def _open_database(self) -> None:
        with self._translate_corruption(), ExitStack() as cleanup:
            self._database = cleanup.enter_context(self._create_instance())
            self._attach_file()
            self._writer = self._create_connection()
            self._migrate_schema()
            max_seqs = ", ".join(f"(select max(seq) from {table})" for table in SEQUENCED_TABLES)
            stored_seq = self._writer.execute(f"select greatest(last_seq, {max_seqs}) from store_info").fetchall()[0][0]
            self._last_seq = max(self._last_seq, stored_seq)
            cleanup.pop_all()

    def _create_instance(self) -> duckdb.DuckDBPyConnection:
        database = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "allow_persistent_secrets": False,
                "temp_directory": str(self.temporary_directory),
            }
        )
        self.temporary_directory.mkdir(0o700, exist_ok=True)
        self._available_threads: int = database.execute("select current_setting('threads')").fetchall()[0][0]
        self._apply_memory_limit(database)
        database.execute("set global timezone = 'UTC'")
        return database

    def _apply_memory_limit(self, connection: duckdb.DuckDBPyConnection) -> None:
        connection.execute(f"""
            set threads = {max(1, min(self._available_threads, self._memory_mib // _MIB_PER_THREAD))};
            set checkpoint_threshold = '{min(self._memory_mib // 4, 256)}MiB';
            set memory_limit = '{self._memory_mib}MiB'""")

    def _attach_file(self) -> None:
        if self.path.is_file() and not self.path.stat().st_size:
            self.path.unlink()
        try:
            create_owner_only_database(self._database, self.path)
            self._database.execute(f"attach {quote_path(self.path)} as store (type duckdb)")
        except duckdb.Error as error:
            if "Could not set lock" in str(error) or "Conflicting lock" in str(error):
                raise StoreLockedError(f"{self.path} is held by another process: {error}") from None
            raise UserError(f"cannot open the store {self.path}: {error}") from None

    def _migrate_schema(self) -> None:
        self._writer.execute("pragma disable_checkpoint_on_shutdown")  # A rejected file must not be modified.
        tables = {name for (name,) in self._writer.execute("show tables").fetchall()}
        if tables and "store_info" not in tables:
            raise UserError(f"{self.path} is a DuckDB file, but not an Outcomegate store")
        store_format = self._writer.execute("select format from store_info").fetchall()[0][0] if tables else 0
        if store_format > STORE_FORMAT:
            raise UserError(
                f"{self.path} has store format {store_format}; this release reads up to {STORE_FORMAT}. Upgrade it."
            )
        if "commits" in tables and has_foreign_commits(self._writer):
            raise UserError(
                f"{self.path}.wal belongs to another copy of the store: move it to where that copy is, or remove it"
            )
        self._writer.execute("pragma enable_checkpoint_on_shutdown")
        if store_format < STORE_FORMAT:
            scripts = "\n".join(script.read_text(encoding="utf-8") for script in MIGRATIONS[store_format:])
            try:
                create_owner_only_wal(self.path)
                self._writer.execute(f"begin; {scripts}\nupdate store_info set format = {STORE_FORMAT}; commit")
                self.checkpoint()
            except duckdb.OperationalError as error:
                raise UserError(f"cannot migrate {self.path} to store format {STORE_FORMAT}: {error}") from None


def quote_path(path: Path) -> str:
    """Return `path` as a SQL string literal."""
    return str(duckdb.ConstantExpression(str(path)))


@contextmanager
def _lock_store(path: Path) -> Iterator[None]:
    """Lock the store at `path` against other processes. DuckDB's file lock is released on every reopen."""
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"cannot open the store {path}: it must be a file in a directory that exists")
    with open(f"{path}.lock", "a", opener=open_owner_only) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreLockedError(f"{path} is held by another Outcomegate process") from None
        yield
