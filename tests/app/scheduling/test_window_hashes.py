"""A window's hash changes exactly when something in the window does."""

import itertools
from datetime import timedelta

from outcomegate.app.scheduling.window_hashes import compute_window_hashes
from tests.support.otlp import EPOCH, build_agent_span, build_chat_span, derive_trace_id

WINDOW_BOUNDS = list(itertools.combinations(range(0, 500, 100), 2))


def test_window_hash_changes_only_for_windows_that_contain_change(store):
    def compute_hashes():
        windows = [tuple(EPOCH + timedelta(seconds=bound) for bound in bounds) for bounds in WINDOW_BOUNDS]
        with store.workspace.analyzer.open_session(store.policy.to_analysis_policy()) as session:
            return compute_window_hashes(session, windows)

    store.send_records(*(build_agent_span(f"t{start}", start=start) for start in (-1, 0, 100, 299, 400)))
    unmatched_record = {
        "trial_id": "nobody",
        "status": "pass",
        "observed_at": (EPOCH + timedelta(seconds=300)).isoformat(),
    }
    changes = {
        100: lambda: store.add_evidence({"trace_id": derive_trace_id("t100"), "status": "pass"}),
        299: lambda: store.send_records(build_chat_span("t299", start=350)),
        300: lambda: store.add_evidence(unmatched_record),
        400: lambda: store.add_evidence({"trace_id": derive_trace_id("t400"), "status": "fail"}),
    }
    before = compute_hashes()
    for time, apply_change in changes.items():
        apply_change()
        after = compute_hashes()
        changed = [old != new for old, new in zip(before, after, strict=True)]
        assert changed == [start <= time < end for start, end in WINDOW_BOUNDS]
        before = after
