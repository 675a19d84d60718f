"""`outcomegate.client`, against a server and against a local store."""

from contextlib import closing
from datetime import timedelta

import pytest

from outcomegate.app.runtime.workspace import Workspace
from outcomegate.client import Client, UserError
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness
from tests.support.otlp import EPOCH, build_agent_span, build_chat_span, build_tool_span
from tests.support.target_systems import build_verifier_toml


@pytest.fixture(params=["url", pytest.param("store", marks=pytest.mark.integration)])
def client(request, tmp_path):
    spans = (
        build_agent_span("t", {"outcomegate.trial.id": "007"}),
        build_chat_span("t", 1000, 100),
        build_tool_span("t", "refund"),
    )
    (policy := tmp_path / "policy.toml").write_text(
        CUSTOM_PRICE_POLICY + build_verifier_toml(type="command", command=["true"])
    )
    if request.param == "url":
        server = request.getfixturevalue("server")
        Harness(server.workspace).send_records(*spans)
        return Client(url=server.server_info.url, token=server.server_info.token, config=policy)
    with closing(Workspace(tmp_path / "local.duckdb")) as workspace:
        Harness(workspace).send_records(*spans)
    return Client(tmp_path / "local.duckdb", config=policy)


def test_client_gives_same_results_for_store_and_server(client):
    for status in ("verified", "failed", "verified"):
        client.record(trial_id="007", status=status, verifier="audit")
    assert client.verify()[0].counts == {"verified": 1}

    report = client.gate(variant="default", since=EPOCH, until="2026-06-02")
    assert report.verdict == "pass"
    assert report.variants[0].cost.per_verified_outcome_usd == pytest.approx(0.0028)
    rows = client.sql("select trial_id from trials where start_time < $until", {"until": EPOCH + timedelta(1)})
    assert rows.to_pylist() == [{"trial_id": "007"}]
    assert "audit" in client.explain("007").model_dump_json()

    with pytest.raises(UserError, match="record 2"):
        client.add_evidence([{"trial_id": "007", "status": "failed"}, {"trial_id": "007", "status": "maybe"}])
    with pytest.raises(UserError, match="no field 'verifer'"):
        client.record(trial_id="007", status="failed", verifer="audit")
