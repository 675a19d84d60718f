"""Builds the redactor for a policy's `[privacy]` rules, and the hash by which two processes compare them."""

from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from outcomegate.core.config.loading import Policy
from outcomegate.core.config.secrets import expand_variables
from outcomegate.core.secret_files import load_or_create_secret

if TYPE_CHECKING:
    from outcomegate.collector.redaction.redactor import Redactor

PRIVACY_HEADER = "Outcomegate-Privacy"


def create_redactor(policy: Policy, store_path: Path) -> Redactor | None:
    """Return the redactor for `policy`, or None without rules. The default key is a side file of `store_path`."""
    privacy = policy.privacy
    if not privacy.has_rules:
        return None
    from outcomegate.collector.redaction.redactor import RedactionRules, Redactor  # Slow to import.

    key = (
        expand_variables(privacy.key, "privacy.key")
        if privacy.key
        else load_or_create_secret(Path(f"{store_path}.key"))
    )
    service_policies = [policy.resolve_for_service(name) for name in (None, *policy.services)]
    rules = RedactionRules(
        key=key.encode(),
        drop_content=privacy.drop_content,
        drop_attributes=privacy.drop_attributes,
        keep_attributes=privacy.keep_attributes,
        trial_key_attributes=[key for service_policy in service_policies for key in service_policy.trials.key],
        keep_arguments=set(privacy.keep_arguments),
        idempotency_arguments={service_policy.tools.idempotency_argument for service_policy in service_policies},
        mask=privacy.mask,
    )
    return Redactor(rules)


def compute_privacy_hash(policy: Policy) -> str | None:
    """Return a hash of the privacy rules of `policy` without their key, or None if there are no rules."""
    privacy = policy.privacy
    return sha256(privacy.model_dump_json(exclude={"key"}).encode()).hexdigest()[:16] if privacy.has_rules else None
