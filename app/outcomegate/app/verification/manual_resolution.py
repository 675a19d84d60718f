"""Manual resolution of effects and of unmatched evidence, stored as evidence with its author and reason."""

from collections.abc import Sequence
from typing import Literal, get_args

from outcomegate.app.backends import Backend
from outcomegate.app.verification.runner import store_evidence
from outcomegate.app.verification.targets import VerificationTarget, add_unique_id_columns, iterate_targets
from outcomegate.core.config.verifiers import MANUAL_VERIFIER_NAME
from outcomegate.core.errors import NotFoundError, UserError
from outcomegate.core.time import get_utc_now
from outcomegate.semconv.evidence import Evidence

Resolution = Literal["verified", "failed", "denied"]

_EFFECTS_BY_ID_QUERY = "from effects where $id in (effect_id, span_id, tool_call_id, idempotency_key)"
_EFFECTIVE_VERDICTS_QUERY = """
    select status, verifier from evidence join effect_evidence_links as link using (seq)
    where effect_id = $effect_id and link.stands and not link.stale and verifier is distinct from $manual_verifier"""
_UNMATCHED_EVIDENCE_QUERY = """
    select seq, trial_id, trace_id, span_id, tool_call_id, idempotency_key
    from evidence where unmatched and seq in (select unnest($seqs::bigint[]))"""
_OVERRIDING_STATUSES = {"verified": ("failed",), "failed": (), "denied": ("verified", "failed")}
"""For each resolution, the statuses from a verifier that take precedence over it."""


def resolve_effect(
    backend: Backend, effect_id: str, status: Resolution, *, by: str, why: str, count: int | None = None
) -> None:
    """Store `status` for an effect, with the author `by`, the reason `why` and the match count `count`.

    `effect_id` may also be a span id, call id or idempotency key that only this effect has. Raises UserError if a
    verifier's verdict would override the resolution.
    """
    if status not in get_args(Resolution):
        raise UserError(f"status ({status!r}) must be one of {', '.join(get_args(Resolution))}")
    if count is not None and status != "verified":
        raise UserError(f"count ({count}) requires the status 'verified', not {status!r}")
    base_record, effect = _build_base_record(by, why), _find_effect(backend, effect_id)
    if effect.row["call_status"] == "denied":
        raise UserError(f"the call {effect_id!r} was denied, so it has no effect to resolve")
    parameters = {"effect_id": effect.key, "manual_verifier": MANUAL_VERIFIER_NAME}
    for verdict in backend.run_sql(_EFFECTIVE_VERDICTS_QUERY, parameters).to_pylist():
        if verdict["status"] in _OVERRIDING_STATUSES[status]:
            raise UserError(
                f"the verifier {verdict['verifier'] or '(unnamed)'} reports this effect as {verdict['status']}, which"
                f" overrides a manual {status!r}: correct the verifier's source, then run"
                " `outcomegate verify --recheck` or add its evidence again"
            )
    store_evidence(backend, [base_record | effect.evidence_ids | Evidence(kind="effect", status=status, count=count)])


def dismiss_evidence(backend: Backend, seqs: Sequence[int], *, by: str, why: str) -> None:
    """Exclude the unmatched records `seqs`, and earlier records with the same ids, from the gate.

    `by` is the author and `why` the reason. Raises NotFoundError if one of `seqs` is not an unmatched record.
    """
    base_record = _build_base_record(by, why)
    rows = backend.run_sql(_UNMATCHED_EVIDENCE_QUERY, {"seqs": list(seqs)}).to_pylist()
    ids_by_seq = {row.pop("seq"): row for row in rows}
    if unknown_seqs := [seq for seq in seqs if seq not in ids_by_seq]:
        raise NotFoundError(
            f"no unmatched record has the seq {unknown_seqs[0]}: `outcomegate effects unmatched` lists them"
        )
    store_evidence(backend, [base_record | ids | Evidence(kind="dismissal") for ids in ids_by_seq.values()])


def _build_base_record(by: str, why: str) -> Evidence:
    if not by.strip() or not why.strip():
        raise UserError("--by and --why must not be empty")
    return Evidence(verifier=MANUAL_VERIFIER_NAME, observed_at=get_utc_now(), detail=f"{by.strip()}: {why.strip()}")


def _find_effect(backend: Backend, identifier: str) -> VerificationTarget:
    rows = backend.run_sql(add_unique_id_columns(_EFFECTS_BY_ID_QUERY), {"id": identifier.strip()})
    if not len(rows):
        raise NotFoundError(f"there is no effect {identifier!r}: `outcomegate effects` lists them")
    if len(rows) > 1:
        raise UserError(f"{identifier!r} matches {len(rows):,} effects: use the effect_id from `outcomegate effects`")
    return next(iterate_targets(rows))
