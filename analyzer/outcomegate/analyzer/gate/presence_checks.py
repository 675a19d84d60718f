"""The report-level checks that the expected variants, services and trials are present."""

from collections.abc import Collection

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.gate.report import Check, VariantReport
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.gate.selection_queries import SelectedTrials


def evaluate_presence_checks(session: Session, selection: Selection, rows: Collection[VariantReport]) -> list[Check]:
    """Return an inconclusive check for each expected variant or service that is not in `rows`, and for no trials."""
    present_variants = {row.variant for row in rows}
    reasons = [
        ("variant_present", f"the variant {name} has no trials")
        for name in dict.fromkeys(selection.variants)
        if name not in present_variants
    ]
    reasons += [
        ("service_present", f"the service {name} is in the policy and has no trials")
        for name in _find_services_without_trials(session, selection, rows)
    ]
    if not rows:
        reasons.append(("min_trials", "no trials were selected, so there is nothing to pass"))
    elif not any(row.affects_verdict for row in rows):
        reasons.append(("min_trials", "only the baseline, or services with gate = false, have trials"))
    return [
        Check(stage="coverage", name=name, status="inconclusive", value=0, limit=1, reason=reason)
        for name, reason in reasons
    ]


def _find_services_without_trials(session: Session, selection: Selection, rows: Collection[VariantReport]) -> list[str]:
    """Return the policy's gated services that have no trial of any variant in `selection`."""
    policy = session.policy
    expected = {name for name in policy.services if policy.is_gated(name) and (selection.service or name) == name}
    missing = set() if selection.trial_prefix else expected - {row.service for row in rows}
    if missing and selection.variants:
        all_variants = SelectedTrials(session, selection.model_copy(update={"variants": []}))
        missing -= set(all_variants.fetch_table("select distinct service from trial_counts")["service"].to_pylist())
    return sorted(missing)
