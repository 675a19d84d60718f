"""Runs one pass of the policy's verifiers and stores the verdicts as evidence."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import chain

from outcomegate.app.backends import Backend
from outcomegate.app.runtime.verifier_state import VerifierState
from outcomegate.app.verification.clients.binding import UnavailableError
from outcomegate.app.verification.clients.retry_after import RETRY_TIME_QUERY
from outcomegate.app.verification.clients.verifier_client import VerifierClient
from outcomegate.app.verification.executor import run_checks
from outcomegate.app.verification.pending_checks import Check, find_pending_targets, group_checks
from outcomegate.app.verification.reconciliation import find_untraced_effects
from outcomegate.app.verification.verdicts import TargetVerdict, evaluate_checks
from outcomegate.collector.evidence.records import build_evidence_table
from outcomegate.core.config.loading import Policy
from outcomegate.core.config.verifiers import HttpVerifier, Verifier
from outcomegate.semconv.evidence import Evidence


@dataclass
class Tally:
    """The summary of one verifier's pass. Public as `outcomegate.client.Tally`."""

    verifier: str
    total: int = 0
    """The number of pending targets."""
    counts: Counter[str] = field(default_factory=Counter)
    """The number of verdicts, by status."""
    reasons: Counter[str] = field(default_factory=Counter)
    """The number of `unavailable` verdicts, by detail."""
    untraced: int = 0
    """The number of new effects that the `inventory` query returned and no trace contains."""
    inventory_failure: str | None = None
    """The error message of the `inventory` query, if it failed."""

    def add_verdicts(self, verdicts: list[TargetVerdict]) -> None:
        """Add `verdicts` to `counts` and `reasons`."""
        self.counts.update(verdict.status for verdict in verdicts)
        self.reasons.update(verdict.detail for verdict in verdicts if verdict.status == "unavailable")


def run_verifiers(
    backend: Backend,
    policy: Policy,
    *,
    state: VerifierState | None = None,
    recheck: bool = False,
    trial_prefix: str | None = None,
    effect_id: str | None = None,
    stop_event: threading.Event | None = None,
    on_progress: Callable[[Tally], None] = lambda _: None,
) -> list[Tally]:
    """Run each pending check of the verifiers in `policy` once, and return a summary for each verifier.

    Verdicts are stored in batches, after each of which `on_progress` is called; `stop_event` ends the pass early. In a
    server's process, `state` must be the workspace's, so that its worker does not run the same checks concurrently.
    See `find_pending_targets` for `recheck`, `trial_prefix` and `effect_id`.
    """
    stop_event = stop_event or threading.Event()
    state = state or VerifierState()
    kinds = ("effect",) if effect_id else ("effect", "outcome")
    verifiers = [verifier for verifier in policy.verifiers if verifier.evidence_kind in kinds]
    with ExitStack() as pass_locks:
        if not effect_id:  # The check of one effect does not wait for a whole pass.
            for name in sorted(verifier.name for verifier in verifiers):
                pass_locks.enter_context(state.get_pass_lock(name))
        # A query after a write waits for a cache refresh, so all queries run before the first write.
        pending_tables = [
            find_pending_targets(
                backend.run_sql, verifier, recheck=recheck, trial_prefix=trial_prefix, effect_id=effect_id
            )
            for verifier in verifiers
        ]
        summaries = []
        for verifier, rows in zip(verifiers, pending_tables, strict=True):
            summary = Tally(verifier.name, len(rows))
            summaries.append(summary)
            on_progress(summary)
            for verdicts in run_pass(backend, policy, verifier, group_checks(rows), state, stop_event):
                summary.add_verdicts([verdict for verdict in verdicts if effect_id in (None, verdict.target.key)])
                on_progress(summary)
            if verifier.has_inventory and not (trial_prefix or effect_id or stop_event.is_set()):
                try:
                    summary.untraced = reconcile_effects(backend, policy, verifier)
                except (TimeoutError, UnavailableError) as error:
                    summary.inventory_failure = str(error)
    return summaries


def run_pass(
    backend: Backend,
    policy: Policy,
    verifier: Verifier,
    checks: Iterator[Check],
    state: VerifierState,
    stop_event: threading.Event,
) -> Iterator[list[TargetVerdict]]:
    """Run `checks` with `verifier`, and yield each batch of verdicts after it is stored and counted in `state`."""
    if first_check := next(checks, None):
        with closing(create_client(backend, policy, verifier)) as client:
            for results in run_checks(chain([first_check], checks), client, stop_event):
                verdicts = evaluate_checks(results, verifier)
                store_evidence(backend, [verdict.record for verdict in verdicts if verdict.record])
                state.count_checks(verifier.name, [verdict.status for verdict in verdicts])
                yield verdicts
    state.last_pass_times[verifier.name] = time.time()


def create_client(backend: Backend, policy: Policy, verifier: Verifier) -> VerifierClient:
    """Return a client for `verifier`, with the `Retry-After` deadline that an earlier pass stored in `backend`."""
    retry_time = None
    if isinstance(verifier, HttpVerifier):
        parameters = {"verifier": verifier.name, "version": verifier.evidence_version}
        retry_time = backend.run_sql(RETRY_TIME_QUERY, parameters)["retry_time"][0].as_py()
    return VerifierClient(verifier, policy.base_directory, retry_time)


def reconcile_effects(backend: Backend, policy: Policy, verifier: Verifier) -> int:
    """Store a record for each new untraced effect in the `inventory` of `verifier`, and return their number."""
    with closing(VerifierClient(verifier, policy.base_directory)) as client:
        records = find_untraced_effects(client, backend.run_sql)
    store_evidence(backend, records)
    return len(records)


def store_evidence(backend: Backend, records: list[Evidence]) -> None:
    """Commit `records` to `backend`. An `observed_at` without a zone is taken as UTC."""
    if records:
        backend.add_evidence(
            build_evidence_table((str(record["verifier"]), _add_utc_zone(record)) for record in records)
        )


def _add_utc_zone(record: Evidence) -> Evidence:
    """Return `record` with a zone on `observed_at`. A naive time would be stored as imprecise by 12 hours."""
    observed_at = record.get("observed_at")
    if isinstance(observed_at, datetime) and not observed_at.tzinfo:
        return record | Evidence(observed_at=observed_at.replace(tzinfo=UTC))
    return record
