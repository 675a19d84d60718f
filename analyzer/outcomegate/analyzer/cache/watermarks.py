"""The cache's stages. Each is a schema with a watermark: the `seq` of the last row up to which it is complete."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import duckdb

from outcomegate.core.storage.permissions import create_owner_only_wal

_MAX_STAGES = 6
_SESSION_OF_SEQ = "(select arg_max(session_id, session_number) from store.write_sessions where first_seq <= {seq})"


@dataclass
class CacheStage:
    """A stage during a refresh that takes its watermark from `since`, None if it is new, to `until`."""

    connection: duckdb.DuckDBPyConnection
    name: str
    generation: object
    since: int | None
    until: int

    @property
    def schema(self) -> str:
        """The qualified name of the stage's schema."""
        return f"cache.{self.name}"

    @contextmanager
    def open_transaction(self) -> Iterator[None]:
        """Yield inside a transaction that sets the watermark to `until`, so that the rows and the watermark agree."""
        self.connection.begin()
        if self.since is None:
            self.connection.execute(f"drop schema if exists {self.schema} cascade; create schema {self.schema}")
        yield
        self._commit_watermark(self.until)

    def iterate_batches(self, work_table: str) -> Iterator[int]:
        """Yield each `batch` of `work_table`, committing in between, and then drop it. A new stage gets at least one.

        Each commit's watermark is below the `min_pending_seq` of the remaining rows, so an interrupted refresh resumes.
        """
        query = f"""
            select batch, min(min(min_pending_seq)) over (order by batch desc) - 1
            from {work_table} group by batch order by batch"""
        batches = self.connection.execute(query).fetchall()
        for index, (batch, watermark) in enumerate(batches or ([(0, 0)] if self.since is None else [])):
            if index:
                self._commit_watermark(min(watermark, self.until))
                self.connection.begin()
            yield batch
        self.connection.execute(f"drop table {work_table}")

    def reclaim_space(self) -> None:
        """Commit the deletions so far, so that the next insertions can reuse their blocks."""
        self._commit_watermark(self.since or 0)
        _try_checkpoint(self.connection)
        self.connection.begin()

    def _commit_watermark(self, seq: int) -> None:
        self.connection.execute("delete from cache.stages where name = ?", [self.name])
        self.connection.execute("insert into cache.stages values (?, ?, ?, now())", [self.name, self.generation, seq])
        _commit_cache(self.connection)


def create_metadata_tables(connection: duckdb.DuckDBPyConnection) -> None:
    """Create the tables that describe the cache, unless they exist."""
    if connection.execute("from duckdb_tables() where database_name = 'cache' and table_name = 'build'").fetchall():
        return  # A commit without changes would leave an empty write-ahead log behind.
    connection.execute("""
        begin;
        create table if not exists cache.stages (name varchar, generation uuid, seq bigint, refreshed_at timestamptz);
        create table if not exists cache.build (fingerprint varchar);
        create table if not exists cache.store_position (seq bigint, session_id uuid)""")
    _commit_cache(connection)


def record_store_position(connection: duckdb.DuckDBPyConnection, seq: int) -> None:
    """Record the last row that a refresh is about to read. A stage may have results of rows above its watermark."""
    connection.execute(f"""
        begin;
        delete from cache.store_position;
        insert into cache.store_position select {seq}, {_SESSION_OF_SEQ.format(seq=seq)}""")
    _commit_cache(connection)


def is_derived_from_store(connection: duckdb.DuckDBPyConnection) -> bool:
    """Return whether the cache is empty, or was derived from rows that this store contains.

    It was not if the store's file has been replaced by an older copy, or by one that has received other rows.
    """
    max_seqs = ", ".join(f"(select max(seq) from store.raw_{table})" for table in ("spans", "logs", "evidence"))
    query = f"""
        select not exists (from cache.stages) or exists (
            from cache.store_position
            where seq <= greatest(0, {max_seqs}) and session_id = {_SESSION_OF_SEQ.format(seq="seq")}
        )"""
    return bool(connection.execute(query).fetchall()[0][0])


def fetch_watermarks(connection: duckdb.DuckDBPyConnection, generation: object) -> dict[str, int]:
    """Return the watermark of each stage that was derived from this `generation` of the store."""
    return dict(connection.execute("select name, seq from cache.stages where generation = ?", [generation]).fetchall())


def evict_stages(connection: duckdb.DuckDBPyConnection, generation: object, current_stage: str, build: str) -> None:
    """Drop the stages of other generations, all but the latest of other policies, and all if `build` has changed.

    `build` is the pipeline's fingerprint under the default policy.
    """
    max_other_stages = _MAX_STAGES - 2 if connection.execute("from cache.build").fetchall() == [(build,)] else 0
    query = f"""
        select name from cache.stages
        qualify generation <> $generation
            or (name <> $current_stage and row_number() over (order by refreshed_at desc) > {max_other_stages})"""
    evicted = connection.execute(query, {"generation": generation, "current_stage": current_stage}).fetchall()
    connection.begin()
    for (stage,) in evicted:
        connection.execute("delete from cache.stages where name = ?", [stage])
        connection.execute(f"drop schema if exists cache.{stage} cascade")
    connection.execute("create or replace table cache.build as select ? as fingerprint", [build])
    _commit_cache(connection)
    if evicted:
        _try_checkpoint(connection)


def _commit_cache(connection: duckdb.DuckDBPyConnection) -> None:
    """Every write to the cache must end here, or DuckDB may create a write-ahead log that other users can read."""
    [(path,)] = connection.execute("select path from duckdb_databases() where database_name = 'cache'").fetchall()
    if path:
        create_owner_only_wal(Path(path))
    connection.commit()


def _try_checkpoint(connection: duckdb.DuckDBPyConnection) -> None:
    """Only a checkpoint frees the blocks of deleted rows. An older transaction postpones it."""
    with suppress(duckdb.TransactionException):
        connection.execute("checkpoint cache")
