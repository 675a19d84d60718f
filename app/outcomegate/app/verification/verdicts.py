"""Converts the result of a check into a verdict and an evidence record for each of its targets."""

from collections.abc import Iterator
from typing import NamedTuple

from outcomegate.app.verification.executor import CheckResult
from outcomegate.app.verification.pending_checks import Check
from outcomegate.app.verification.targets import VerificationTarget
from outcomegate.core.config.verifiers import Verifier
from outcomegate.semconv.evidence import Evidence

MAX_UNAVAILABLE_RECORDS = 5
"""The limit for one target and verifier, so that a long outage does not fill the store."""


class TargetVerdict(NamedTuple):
    """The status that a check gives to one of its targets."""

    target: VerificationTarget
    match_count: int | None
    """The match count of the whole check, or None if its observation is unavailable."""
    status: str
    detail: str
    record: Evidence | None
    """The evidence to store, or None if it would repeat the stored evidence."""


def evaluate_checks(results: list[CheckResult[Check]], verifier: Verifier) -> list[TargetVerdict]:
    """Return the verdict of `verifier` for each target of each of `results`."""
    base_record = build_verifier_fields(verifier)
    return [verdict for result in results for verdict in _evaluate_check(result, verifier, base_record)]


def build_verifier_fields(verifier: Verifier) -> Evidence:
    """Return the fields that every evidence record of `verifier` has: its kind, name and version."""
    return Evidence(kind=verifier.evidence_kind, verifier=verifier.name, verifier_version=verifier.evidence_version)


def distribute_counts(verified_targets: list[VerificationTarget], row_count: int) -> dict[str, int]:
    """Return the `count` of each of `verified_targets`, by key, such that their duplicates total `row_count` - 1.

    The `effects` view adds one duplicate for each further effect with the same arguments, and `count` - 1 for each
    effect. The last target's `count` carries the remainder.
    """
    counts = {target.key: 1 for target in verified_targets}
    if verified_targets:
        distinct_arguments = {target.row["arguments_key"] or target.key for target in verified_targets}
        counts[verified_targets[-1].key] = row_count - len(verified_targets) + len(distinct_arguments)
    return counts


def _evaluate_check(result: CheckResult[Check], verifier: Verifier, base_record: Evidence) -> Iterator[TargetVerdict]:
    check, start_time, observation = result
    match_count = observation.match_count
    is_in_grace_period = bool(verifier.due) and start_time < check.end_time + verifier.due
    row_count = (match_count or 0) if verifier.tool else min(match_count or 0, 1)
    verified_targets = _select_verified_targets(check, row_count, is_in_grace_period=is_in_grace_period)
    counts = distribute_counts(verified_targets, row_count)
    for target in check.targets:
        status, detail = "verified" if target.key in counts else "failed", observation.detail
        if match_count is None:
            status = "unavailable"
        elif status == "failed":
            if match_count:
                detail += f", which another {'effect' if verifier.tool else 'trial'} accounts for"
            # `unavailable` would leave a `verified` in effect whose row belongs to another target.
            if is_in_grace_period and not (match_count and target.row["last_status"] == "verified"):
                status, detail = "unavailable", f"within the grace period (due): {detail}"
        count = counts.get(target.key, 0) if verifier.tool and status != "unavailable" else None
        # A `Retry-After` deadline is always stored, once for each check, since later passes read it from `detail`.
        stores_retry_time = observation.retry_time and target is check.targets[0]
        record = None
        if _is_new_evidence(target, status, count, detail) or stores_retry_time:
            result_fields = Evidence(status=status, count=count, observed_at=start_time, detail=detail)
            record = base_record | target.evidence_ids | result_fields
        yield TargetVerdict(target, match_count, status, detail, record)


def _select_verified_targets(check: Check, row_count: int, *, is_in_grace_period: bool) -> list[VerificationTarget]:
    """Return one target for each row. In the grace period a retry's write may be in flight, so no row is reassigned."""
    targets = [target for target in check.targets if target.row["row_index"] < row_count]
    if not is_in_grace_period:
        return targets
    return sorted(check.targets, key=lambda target: target.row["last_status"] != "verified")[: len(targets)]


def _is_new_evidence(target: VerificationTarget, status: str, count: int | None, detail: str) -> bool:
    """Return whether a record would add to the stored evidence. After a further attempt, even the same verdict does."""
    row = target.row
    if status == "unavailable":
        is_redundant = detail == row["last_unavailable_detail"] or row["unavailable_count"] >= MAX_UNAVAILABLE_RECORDS
        return bool(row["needs_verdict"]) and not is_redundant
    has_changed = status != row["last_status"] or (status == "verified" and count != row["last_count"])
    return bool(row["needs_verdict"] or has_changed)
