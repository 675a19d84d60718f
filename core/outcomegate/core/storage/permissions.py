"""Makes DuckDB's files owner-only without changing the process's umask.

DuckDB creates every file with mode 0o666 minus the umask, but preserves the mode of a file that already exists.
"""

import tempfile
from contextlib import suppress
from pathlib import Path

import duckdb

from outcomegate.core.atomic_files import replace_durably
from outcomegate.core.secret_files import OWNER_ONLY
from outcomegate.core.sql_expressions import quote_literal


def create_owner_only_database(connection: duckdb.DuckDBPyConnection, path: Path) -> None:
    """Create an empty database at `path` with `connection`, unless a file exists there. Call it before attaching.

    DuckDB rejects a zero-length file, so it initializes the database in an owner-only directory first.
    """
    if path.exists():
        return
    path = path.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".outcomegate-", dir=path.parent) as directory:
            temporary_path = Path(directory, "database")
            connection.execute(f"attach {quote_literal(str(temporary_path))} as new_database (type duckdb)")
            connection.execute("detach new_database")
            temporary_path.chmod(OWNER_ONLY)
            # The log of a deleted database would be replayed into this one.
            Path(f"{path}.wal").unlink(missing_ok=True)
            replace_durably(temporary_path, path)
    except OSError as error:
        raise duckdb.IOException(f"cannot create {path}: {error.strerror}") from error


def create_owner_only_wal(database_path: Path) -> None:
    """Create an empty write-ahead log for the attached `database_path` unless it has one. Call it before every commit.

    DuckDB deletes the log at each checkpoint, which any commit can trigger, and creates it again at the next commit.
    """
    # Any error other than FileExistsError also fails the commit, which reports it.
    with suppress(OSError):
        Path(f"{database_path.resolve()}.wal").touch(OWNER_ONLY, exist_ok=False)
