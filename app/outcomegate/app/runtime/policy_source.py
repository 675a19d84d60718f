"""Finds and loads the policy file, and records its path and reload error in reports."""

import os
from collections.abc import Sequence
from pathlib import Path

from outcomegate.analyzer.gate.report import Check, Report
from outcomegate.core.config.analysis import AnalysisPolicy, PolicySource
from outcomegate.core.config.loading import Policy, read_policy

DEFAULT_POLICY_FILE = Path("outcomegate.toml")
POLICY_ERROR_HEADER = "Outcomegate-Policy-Error"


def find_policy_file(search_paths: Sequence[Path]) -> Path | None:
    """Return the first path that exists. A dangling link counts, so that it is an error and not the defaults."""
    return next((path for path in search_paths if path.exists(follow_symlinks=False)), None)


def load_policy(file: Path | None) -> Policy:
    """Return the policy in `file` with its source attached, or the defaults if `file` is None."""
    if file is None:
        return Policy()
    return read_policy(file).with_source(PolicySource(os.fsencode(file.absolute()).decode(errors="replace")))


def record_source(report: Report, policy: AnalysisPolicy) -> None:
    """Set `report.policy_file` from `policy`. If that file is invalid, no verdict in `report` remains `pass`."""
    source = policy.source
    report.policy_file = source.file
    if source.error:
        add_policy_error(report, source.error)


def add_policy_error(report: Report, error: str) -> None:
    """Add an inconclusive `policy_valid` check with `error` to `report` and to each variant that has a verdict."""
    reason = "the server's policy file is invalid"
    check = Check(stage="coverage", name="policy_valid", status="inconclusive", value=0, limit=1, reason=reason)
    report.checks.insert(0, check.model_copy(update={"reason": f"{reason}: {error}"}))
    for variant in report.variants:
        if variant.verdict:
            variant.checks.insert(0, check)
    report.compute_verdicts()


def has_policy_error(report: Report) -> bool:
    """Return whether `report` was built while the server's policy file was invalid."""
    return any(check.name == "policy_valid" for check in report.checks)
