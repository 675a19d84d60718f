"""Progress probes."""

from datetime import timedelta

from outcomegate.app.verification.executor import CheckResult
from outcomegate.app.verification.progress import ProgressProbe
from outcomegate.app.verification.targets import VerificationTarget
from outcomegate.core.time import get_utc_now
from tests.support.harness import parse_policy
from tests.support.target_systems import SqliteLedger, build_verifier_toml, open_observer


def test_progress_probe_reports_value_changes_and_skips_waiting_and_idle_trials(tmp_path):
    ledger = SqliteLedger(tmp_path)
    settings = ledger.settings | {"tool": None, "kind": "progress", "query": "select count(*) from refunds"}
    policy, start_time = parse_policy(build_verifier_toml(**settings)), get_utc_now()
    probe, minutes = ProgressProbe(policy.verifiers[0], policy), iter(range(100))

    def run_probe(completion="open"):
        now = start_time + timedelta(minutes=next(minutes))
        trial = VerificationTarget({"trial_id": "t", "service": None, "end_time": start_time, "completion": completion})
        open_trials, waiting_windows = probe.update_trials([trial], now)
        with open_observer(**settings) as observe:
            windows = [
                *waiting_windows,
                *probe.build_windows([CheckResult(trial, now, observe()) for trial in open_trials]),
            ]
        return [window["status"] for window in windows]

    assert [run_probe(), run_probe()] == [[], ["stalled"]]
    ledger.add_refunds("A")
    assert run_probe() == ["advanced"]
    with ledger.simulate_outage():
        assert run_probe() == ["stale"]
    assert run_probe() == ["stalled"]
    assert [run_probe("waiting"), run_probe("waiting"), run_probe(), run_probe()] == [["waiting"], [], [], ["stalled"]]
    minutes = iter([31])
    assert run_probe() == []
