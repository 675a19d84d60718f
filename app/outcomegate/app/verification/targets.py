"""The trials and effects that a verifier checks."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import pyarrow as pa

from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.app.verification.clients.binding import BoundValues
from outcomegate.core.config.verifiers import Verifier
from outcomegate.core.sql_expressions import build_glob_match
from outcomegate.semconv.evidence import Evidence

TRIAL_IDENTIFIERS = ("trial_id", "task_id", "variant", "service", "conversation_id")
CALL_IDENTIFIERS = ("tool", "tool_call_id", "idempotency_key")
_BATCH_SIZE = 10_000

type RunSql = Callable[[str, Mapping[str, Any]], pa.Table]
"""Runs a query with parameters over the public views."""


@dataclass(frozen=True)
class VerificationTarget:
    """A trial or an effect to verify."""

    row: dict[str, Any]
    """Its columns from `trials` or `effects`, and those that the queries in `sql/` add."""

    @property
    def key(self) -> str:
        """The `effect_id` of an effect, or the `trial_id` of a trial."""
        return str(self.row.get("effect_id") or self.row["trial_id"])

    @property
    def end_time(self) -> datetime:
        """The time of its last activity, in UTC without a zone."""
        end_time: datetime = self.row["end_time"]
        return end_time

    @property
    def bound_values(self) -> BoundValues:
        """The values that a verifier's settings can refer to."""
        identifiers = {name: self.row[name] for name in (*TRIAL_IDENTIFIERS, *CALL_IDENTIFIERS) if name in self.row}
        return BoundValues(identifiers, self.row.get("arguments"))

    @property
    def evidence_ids(self) -> Evidence:
        """The fields that make an evidence record match this target and no other."""
        row = self.row
        if "effect_id" not in row:
            return Evidence(trial_id=row["trial_id"])
        has_unique_id = row["has_unique_span_id"] or row["has_unique_call_id"]
        return Evidence(
            trial_id=row["trial_id"],
            trace_id=row["trace_id"],
            span_id=row["span_id"] if row["has_unique_span_id"] else None,
            tool_call_id=row["tool_call_id"] if has_unique_id else row["effect_id"],
            idempotency_key=row["idempotency_key"],
        )


def iterate_targets(rows: pa.Table) -> Iterator[VerificationTarget]:
    """Yield a target for each of `rows`."""
    return (VerificationTarget(row) for batch in rows.to_batches(_BATCH_SIZE) for row in batch.to_pylist())


def build_trial_scope_query(verifier: Verifier) -> str:
    """Return `from trials where ...` for the trials that match the `service` and `task` settings of `verifier`."""
    patterns_by_column = {"service": verifier.service, "task_id": verifier.task}
    conditions = [build_glob_match(column, patterns) for column, patterns in patterns_by_column.items() if patterns]
    return f"from trials where {' and '.join(conditions) or 'true'}"


def add_unique_id_columns(effects_query: str) -> str:
    """Return `effects_query` with the added columns that `VerificationTarget.evidence_ids` requires."""
    return read_sql(__package__, "effects_with_unique_ids", requested_effects=effects_query)
