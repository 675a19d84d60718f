"""Identifies each process's writes by a random id, to detect copies of a store that have diverged."""

from dataclasses import dataclass, field
from uuid import UUID, uuid4

import duckdb

_INSERT_SESSION = """
    insert into write_sessions
    select ?, arg_max(session_id, session_number), max(session_number) + 1, ? from write_sessions"""
# Sessions form one chain, and the last commit belongs to its last session.
_LAST_SESSIONS = """
    select session_id from (select session_id from write_sessions except select parent_id from write_sessions)
    union
    (select session_id from commits order by rowid desc limit 1)"""


@dataclass
class WriteSession:
    """The writes of one process between opening and closing the store. Its rows start at `first_seq`."""

    first_seq: int
    session_id: UUID = field(default_factory=uuid4)

    def record_commit(self, connection: duckdb.DuckDBPyConnection, *, may_be_first: bool) -> None:
        """Tag the open transaction with `session_id`. With `may_be_first`, also insert the session if it is missing."""
        lookup = "from write_sessions where session_id = ?"
        if may_be_first and not connection.execute(lookup, [self.session_id]).fetchall():
            connection.execute(_INSERT_SESSION, [self.session_id, self.first_seq])
        connection.execute(f"insert into commits values ('{self.session_id}')")


def has_foreign_commits(connection: duckdb.DuckDBPyConnection) -> bool:
    """Return whether DuckDB has replayed the write-ahead log of another copy of the store."""
    return len(connection.execute(_LAST_SESSIONS).fetchall()) > 1
