"""Recognises the errors by which DuckDB reports a corrupt file."""

import re

from outcomegate.core.errors import UserError

# DuckDB has no exception class for these, and a streamed result raises them as OSError. The pattern is anchored, since
# other errors quote the text of a query.
_CORRUPTION_MESSAGE = re.compile(
    r"(?:(?:IO|FATAL|TransactionContext) Error: .*?)?"
    r"(?P<detail>Corrupt database file.*|Could not read (?:enough|all) bytes.*)",
    re.DOTALL,
)


class CorruptFileError(UserError):
    """A block of the store, or of another attached database, is unreadable. DuckDB does not report which file."""


def describe_corruption(error: Exception) -> str | None:
    """Return DuckDB's description of the corrupt block, or None if `error` has another cause."""
    match = _CORRUPTION_MESSAGE.match(str(error))
    return match["detail"].splitlines()[0].rstrip('"') if match else None
