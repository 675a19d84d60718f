"""The interface through which commands use a store, whether it is open in this process or in a server."""

from collections.abc import Iterable, Mapping
from typing import IO, TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import pyarrow as pa
    from pydantic import BaseModel

    from outcomegate.app.backends.operations import Operation
    from outcomegate.collector.otlp.signals import Signal


class Backend(Protocol):
    """A store. `LocalBackend` opens it in this process; `RemoteBackend` sends requests to its server."""

    def run_operation[Request: BaseModel, Result: BaseModel](
        self, operation: Operation[Request, Result], request: Request
    ) -> Result:
        """Return the result of `operation` for `request`."""

    def run_sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        """Return the rows of one read-only `query`. `parameters` are JSON values, referenced as `$name`."""

    def ingest_requests(self, requests: Iterable[tuple[Signal, bytes]]) -> int:
        """Commit the protobuf export `requests`, and return the number of rejected items."""

    def add_evidence(self, records: pa.Table) -> int:
        """Commit `records`, a result of `build_evidence_table`, atomically. Return the number of new records."""

    def write_backup(self, sink: IO[bytes]) -> None:
        """Write a consistent copy of the store to `sink`, with views for the backend's policy."""

    def close(self) -> None:
        """Release the store or the connection to its server."""
