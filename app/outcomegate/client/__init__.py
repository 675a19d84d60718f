"""Python client for verifiers and notebooks: evidence, SQL and the gate, on a local store or a server."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any, Unpack

import pyarrow as pa

from outcomegate.analyzer.gate.report import Report
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.queries.explanation import Explanation
from outcomegate.app.backends.connect import Target, open_backend
from outcomegate.app.backends.operations.explain import EXPLAIN, ExplainRequest
from outcomegate.app.backends.operations.gate import GATE
from outcomegate.app.verification import runner
from outcomegate.app.verification.operations import VERIFY, VerifyRequest
from outcomegate.app.verification.runner import Tally
from outcomegate.collector.evidence.records import build_evidence_table
from outcomegate.core.errors import UserError
from outcomegate.core.time import parse_time
from outcomegate.semconv.evidence import FIELDS, Evidence

__all__ = ["Client", "Evidence", "Explanation", "Report", "Tally", "UserError"]


class Client:
    """A client for the store `db`, or for the server at `url` with `token`, that uses the policy file `config`.

    Omitted arguments have the same defaults as the commands' options. They are resolved again for each call, and no
    connection stays open between calls. Invalid input, a rejected request and an unreachable server raise `UserError`.
    """

    def __init__(
        self,
        db: str | PathLike[str] | None = None,
        *,
        config: str | PathLike[str] | None = None,
        url: str | None = None,
        token: str | None = None,
    ) -> None:
        self._target_arguments = (Path(db) if db else None, Path(config) if config else None, url, token)

    def record(self, **record: Unpack[Evidence]) -> None:
        """Add one evidence `record`, by default observed now. It supersedes the same verifier's earlier result."""
        if unknown_fields := record.keys() - FIELDS:
            raise UserError(f"evidence has no field {min(unknown_fields)!r}; it has {', '.join(FIELDS)}")
        self.add_evidence([record | Evidence(observed_at=record.get("observed_at") or datetime.now(UTC))])

    def add_evidence(self, records: Iterable[Mapping[str, Any]]) -> int:
        """Add `records` atomically and idempotently, and return the number that were not already stored."""
        table = build_evidence_table((f"record {number}", record) for number, record in enumerate(records, 1))
        with open_backend(self._build_target(), create=True) as backend:
            return backend.add_evidence(table)

    def sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        """Return the result of the read-only `query`. `$name` refers to `parameters`: JSON values or datetimes."""
        bound_parameters = {name: _serialize_datetime(value) for name, value in (parameters or {}).items()}
        with open_backend(self._build_target()) as backend:
            return backend.run_sql(query, bound_parameters)

    def gate(
        self,
        *,
        variant: str | Sequence[str] = (),
        service: str | None = None,
        environment: str | None = None,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
        baseline: str | None = None,
    ) -> Report:
        """Return the report of `outcomegate gate`, whose options the parameters correspond to.

        In `since` and `until`, a naive time is UTC, and a duration such as "24h" is relative to now.
        """
        selection = Selection(
            variants=[variant] if isinstance(variant, str) else list(variant),
            service=service,
            environment=environment,
            since=parse_time(_serialize_datetime(since)),
            until=parse_time(_serialize_datetime(until)),
            baseline=baseline,
        )
        with open_backend(self._build_target()) as backend:
            return backend.run_operation(GATE, selection)

    def explain(self, trial_id: str) -> Explanation:
        """Return the spans, calls, effects and evidence of `trial_id`, which may also be a trace id."""
        with open_backend(self._build_target()) as backend:
            return backend.run_operation(EXPLAIN, ExplainRequest(name=trial_id))

    def verify(self, *, recheck: bool = False) -> list[Tally]:
        """Run the policy's verifiers, as `outcomegate verify` does, and return a summary for each.

        With `recheck`, trials and effects with a verdict are checked again. A remote server runs its verifiers itself.
        """
        target = self._build_target()
        with open_backend(target) as backend:
            if target.verifies_on_server:
                return backend.run_operation(VERIFY, VerifyRequest(recheck=recheck)).summaries
            return runner.run_verifiers(backend, target.policy, recheck=recheck)

    def _build_target(self) -> Target:
        return Target(*self._target_arguments)


def _serialize_datetime(value: Any) -> Any:
    """Return a datetime `value` as naive UTC in ISO 8601, like the store's timestamps, and other values unchanged."""
    if not isinstance(value, datetime):
        return value
    return (value.astimezone(UTC) if value.tzinfo else value).replace(tzinfo=None).isoformat()
