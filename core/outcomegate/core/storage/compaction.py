"""Deletes rows and copies the store. Only a copy into a new file reclaims the space and erases the deleted bytes."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import duckdb
import pyarrow as pa

from outcomegate.core.atomic_files import replace_durably
from outcomegate.core.errors import UserError
from outcomegate.core.secret_files import OWNER_ONLY
from outcomegate.core.storage.padding import build_owner_seq_expression
from outcomegate.core.storage.store import SEQUENCED_TABLES, Store, quote_path

_TABLES_WITH_ORIGIN_ID = ("raw_spans", "raw_logs", "raw_metric_points")


def get_disk_usage(store: Store) -> int:
    """Return the size in bytes of the file of `store` and its write-ahead log."""
    return sum(path.stat().st_size for path in (store.path, Path(f"{store.path}.wal")) if path.exists())


def count_rows(store: Store, seqs: pa.Table) -> dict[str, int]:
    """Return, by table, the number of rows whose `seq` is in `seqs`."""
    with store.connect() as connection:
        connection.register("selected_seqs", seqs)
        return {
            table: connection.execute(f"select count(*) from {table} semi join selected_seqs using (seq)").fetchall()[
                0
            ][0]
            for table in SEQUENCED_TABLES
        }


def delete_rows(store: Store, connection: duckdb.DuckDBPyConnection, seqs: pa.Table) -> None:
    """Delete the rows whose `seq` is in `seqs`, and the resource scopes that are no longer referenced.

    `connection` must come from `store.open_transaction()`.
    """
    connection.register("deleted_seqs", seqs)
    for table in SEQUENCED_TABLES:
        connection.execute(
            f"delete from {table} where {build_owner_seq_expression(table)} in (select seq from deleted_seqs)"
        )
    connection.unregister("deleted_seqs")
    referenced_ids = " union ".join(
        f"select origin_id from {table} where seq is not null" for table in _TABLES_WITH_ORIGIN_ID
    )
    connection.execute(f"delete from raw_origins where origin_id not in ({referenced_ids})")
    connection.execute(
        "update store_info set generation = uuid(), last_seq = ?, needs_compaction = true", [store.last_seq]
    )
    store.deletion_count += 1


def needs_compaction(store: Store) -> bool:
    """Return whether rows have been deleted from `store` since its last compaction."""
    with store.connect() as connection:
        return bool(connection.execute("select needs_compaction from store_info").fetchall()[0][0])


def mark_as_backup(connection: duckdb.DuckDBPyConnection) -> None:
    """Record in the copy that `connection` uses that it is a backup, and its highest `seq`."""
    connection.execute(f"comment on table store_info is '{_build_backup_comment(connection)}'")


def is_unchanged_backup(path: Path) -> bool:
    """Return whether `path` is a backup that has gained no row since it was made."""
    query = "select comment from duckdb_tables() where table_name = 'store_info'"
    try:
        with duckdb.connect(path, read_only=True) as connection:
            return connection.execute(query).fetchall() == [(_build_backup_comment(connection),)]
    except duckdb.Error:
        return False


def _build_backup_comment(connection: duckdb.DuckDBPyConnection) -> str:
    maxima = ", ".join(f"(select max(seq) from {table})" for table in SEQUENCED_TABLES)
    return f"A backup of the rows up to seq {connection.execute(f'select greatest(0, {maxima})').fetchall()[0][0]}"


class StoreCopy:
    """A copy of the store in `directory`, attached to the store's DuckDB instance until it is closed."""

    def __init__(self, store: Store, directory: Path) -> None:
        self.path = directory / "copy"
        self._store = store
        self._name = f"copy_{directory.name}"

    def copy_snapshot(self) -> None:
        """Create the copy from a snapshot of the store, without blocking ingest."""
        with self._store.connect() as connection:
            connection.execute(f"attach {quote_path(self.path)} as {self._name} (type duckdb); use {self._name}")
            self.path.chmod(OWNER_ONLY)  # It will leave its owner-only directory.
            connection.execute(f"begin; copy from database store to {self._name}")
            connection.execute("delete from commits")
            connection.execute("update store_info set generation = uuid(), needs_compaction = false; commit")

    @contextmanager
    def open_transaction(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Yield a connection with a transaction on the copy, which commits if the block succeeds."""
        with self._store.connect() as connection:
            connection.execute(f"use {self._name}; begin")
            yield connection
            connection.commit()

    def copy_new_rows(self) -> None:
        """Append the rows that were stored after the snapshot, and copy the tables without a `seq` again."""
        tables_query = """
            select table_name from duckdb_tables()
            where database_name = 'store' and table_name not in ('store_info', 'commits')"""
        with self.open_transaction() as connection:
            for (table,) in connection.execute(tables_query).fetchall():
                if table in SEQUENCED_TABLES:
                    last_seq = connection.execute(f"select coalesce(max(seq), 0) from {table}").fetchall()[0][0]
                    connection.execute(
                        f"insert into {table} from store.{table} where {build_owner_seq_expression(table)} > {last_seq}"
                    )
                elif table == "raw_origins":
                    new_rows = f"from store.{table} as stored anti join {table} using (origin_id)"
                    connection.execute(f"insert into {table} {new_rows}")
                else:
                    connection.execute(f'delete from "{table}"; insert into "{table}" from store."{table}"')

    def close(self) -> None:
        """Checkpoint and detach the copy, which leaves one file without a write-ahead log."""
        with self._store.connect() as connection:
            connection.execute(f"force checkpoint {self._name}")  # Waits for queries that have listed its tables.
        self.detach()

    def detach(self) -> None:
        """Detach the copy if it is attached."""
        with self._store.connect() as connection:
            connection.execute(f"detach database if exists {self._name}")


@contextmanager
def copy_store(store: Store) -> Iterator[StoreCopy]:
    """Yield a snapshot copy of `store`, whose file is deleted when the block ends."""
    try:
        with tempfile.TemporaryDirectory(dir=store.temporary_directory) as directory:
            copy = StoreCopy(store, Path(directory))
            try:
                copy.copy_snapshot()
                yield copy
            finally:
                with suppress(duckdb.Error):
                    copy.detach()
    except duckdb.OperationalError as error:
        raise UserError(f"cannot write a copy of the store into {store.temporary_directory}: {error}") from None


def compact_store(store: Store, while_closed: Callable[[], None]) -> None:
    """Replace the file of `store` by a copy, calling `while_closed` just before the replacement.

    The caller must prevent concurrent deletions and schema changes.
    """
    with copy_store(store) as copy:

        def replace_store_file() -> None:
            while_closed()
            replace_durably(copy.path, store.path)

        copy.copy_new_rows()
        with store.lock_exclusive():
            copy.copy_new_rows()
            copy.close()
            store.checkpoint()  # Otherwise the old file's WAL would be replayed into the new one.
            store.reopen(replace_store_file)
