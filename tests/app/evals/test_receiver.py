"""The agent's ingest token for a server that requires one."""

import pytest

from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.core.errors import UserError
from tests.app.evals.run_helpers import SCRIPTED_AGENT, build_agent_script, run_cases
from tests.support.harness import CUSTOM_PRICE_POLICY, parse_policy

INGEST_TOKEN_POLICY = """
[server]
require_ingest_token = true

[[tokens]]
name = "agents"
secret = "only-sends-telemetry"
scopes = ["ingest"]
"""
CASE = {"id": "any", "prompt": build_agent_script(["chat", 1000]), "runs": 1, "checks": ["true"]}


@pytest.mark.integration
def test_run_requires_ingest_token_that_cannot_write_evidence(tmp_path, monkeypatch):
    store_path = tmp_path / "store.duckdb"
    with run_server(store_path, parse_policy(INGEST_TOKEN_POLICY + CUSTOM_PRICE_POLICY), ListenAddress()) as server:
        assert run_cases(tmp_path, store_path, CASE, SCRIPTED_AGENT).variants[0].cost.total_usd == 0.0028

        def run_remotely():
            return run_cases(tmp_path, None, CASE, SCRIPTED_AGENT, url=server.server_info.url)

        monkeypatch.setenv("OUTCOMEGATE_TOKEN", server.access.admin_token)
        with pytest.raises(UserError, match="set OUTCOMEGATE_INGEST_TOKEN"):
            run_remotely()
        monkeypatch.setenv("OUTCOMEGATE_INGEST_TOKEN", server.access.admin_token)
        with pytest.raises(UserError, match="can write evidence"):
            run_remotely()
        monkeypatch.setenv("OUTCOMEGATE_INGEST_TOKEN", "only-sends-telemetry")
        assert run_remotely().variants[0].cost.total_usd == 0.0028
