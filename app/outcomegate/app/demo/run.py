"""Runs the demo against a real server."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.demo.agent import run_agent
from outcomegate.app.demo.ledger import Ledger
from outcomegate.app.demo.scenarios import SCENARIOS, Scenario
from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.app.verification.runner import run_verifiers, store_evidence
from outcomegate.core.config.loading import read_policy
from outcomegate.semconv.evidence import Evidence


@contextmanager
def run_demo_server(directory: Path) -> Iterator[ServerContext]:
    """Yield a running server whose store, in `directory`, contains the ten trials and their evidence."""
    policy_file = directory / "outcomegate.toml"
    policy_file.write_bytes((files(__package__) / "policy.toml").read_bytes())
    ledger = Ledger(directory / "ledger.db", {scenario.order_id: scenario.owed_cents for scenario in SCENARIOS})
    with run_server(directory / "outcomegate.duckdb", read_policy(policy_file), ListenAddress()) as context:
        run_agent(context.server_info.url, ledger)
        store_evidence(context.backend, [record for scenario in SCENARIOS for record in _build_evidence(scenario)])
        run_verifiers(context.backend, context.policy, state=context.workspace.verifier_state)
        yield context


def _build_evidence(scenario: Scenario) -> Iterator[Evidence]:
    """Yield the quality score and the progress windows of `scenario`. The stalled windows are the last ones."""
    trial_id = scenario.trial_id
    yield Evidence(kind="quality", trial_id=trial_id, score=scenario.tone_score, verifier="tone")
    for index in range(scenario.window_count):
        status = "stalled" if index >= scenario.window_count - scenario.stalled_window_count else "advanced"
        yield Evidence(kind="progress", trial_id=trial_id, window=str(index + 1), status=status, verifier="ticket")
