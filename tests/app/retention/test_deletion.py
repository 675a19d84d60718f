"""`prune`, `delete` and retention: exactly the selected trials are removed, and none of their bytes remain."""

import json
import os
import stat
import threading
import time
from contextlib import closing
from datetime import timedelta

import pytest

from outcomegate.app.retention.operations import DELETE, PRUNE, DeleteRequest, PruneRequest
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.collector.otlp.signals import METRICS
from outcomegate.collector.parquet.watermarks import set_export_watermark
from outcomegate.core.errors import NotFoundError
from tests.support.harness import Harness, parse_policy, run_command
from tests.support.otlp import (
    EPOCH,
    Log,
    Span,
    build_agent_span,
    build_chat_span,
    build_tool_span,
    derive_trace_id,
    to_key_values,
    to_unix_nanos,
)
from tests.support.server_process import wait_until

DAY_SECONDS = 86400
CUTOFF = EPOCH + timedelta(days=1)
AFTER_CUTOFF = 2 * DAY_SECONDS


def build_trial_attributes(trial, **attributes):
    return {"outcomegate.trial.id": trial} | attributes


def send_metric(harness, name, time, attributes=None):
    point = {"time_unix_nano": to_unix_nanos(time), "as_int": 1, "attributes": to_key_values(attributes or {})}
    metrics = [{"name": name, "gauge": {"data_points": [point]}}]
    request = METRICS.request_class(resource_metrics=[{"scope_metrics": [{"metrics": metrics}]}])
    harness.backend.ingest_requests([(METRICS, request.SerializeToString())])


def query_sorted_values(harness, query):
    return sorted(value for row in harness.query_rows(query) for value in row.values())


def test_prune_removes_whole_trials_with_their_evidence(store):
    key = {"idempotency_key": "shared"}
    session = {"session.id": "s", "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 5}
    wait_attributes = {"outcomegate.completion": "waiting", "outcomegate.wait.deadline": "2999-01-01T00:00:00Z"}
    store.send_records(
        build_agent_span("old", build_trial_attributes("old")),
        build_chat_span("old"),
        build_tool_span("old", "refund", key),
        Log("old log", trace="old"),
        build_agent_span("new", build_trial_attributes("new"), start=AFTER_CUTOFF),
        build_tool_span("new", "refund", key, start=AFTER_CUTOFF),
        build_agent_span("first", build_trial_attributes("resumed")),
        build_chat_span("first"),
        build_agent_span("second", build_trial_attributes("resumed"), start=AFTER_CUTOFF),
        build_agent_span("waiting", build_trial_attributes("waiting", **wait_attributes)),
        build_agent_span("suite", build_trial_attributes("sharer"), id="a"),
        build_agent_span("suite", build_trial_attributes("long"), id="b"),
        build_agent_span("later", build_trial_attributes("long"), start=AFTER_CUTOFF),
        Span("old health check"),
        Span("new health check", start=AFTER_CUTOFF),
        Log("early", session),
        Log("late", session, time=AFTER_CUTOFF),
        Log("old orphan"),
        Log("new orphan", time=AFTER_CUTOFF),
    )
    send_metric(store, "old", 0)
    send_metric(store, "new", AFTER_CUTOFF)
    old_time = EPOCH.isoformat()
    store.add_evidence(
        {"trial_id": "old", "status": "pass", "detail": "deleted: recent, but its trial is old"},
        {"trial_id": "resumed", "status": "fail", "observed_at": old_time, "detail": "retained: its trial is recent"},
        {"kind": "effect", "idempotency_key": "shared", "status": "pass", "detail": "retained: resolves two effects"},
        {"trial_id": "nobody", "status": "pass", "observed_at": old_time, "detail": "deleted: old and unmatched"},
        {"trial_id": "future", "status": "pass", "detail": "retained: its trace may arrive"},
        {"trial_id": "spanless", "variant": "v", "status": "pass", "observed_at": old_time, "detail": "deleted"},
    )
    expected_trials = store.query_rows("from trials where trial_id not in ('old', 'spanless') order by trial_id")

    dry_run_result = store.backend.run_operation(PRUNE, PruneRequest(cutoff=CUTOFF, dry_run=True))
    result = store.backend.run_operation(PRUNE, PruneRequest(cutoff=CUTOFF))

    expected = "2 trials, 4 spans, 2 log records, 1 metric point and 3 evidence records"
    assert dry_run_result.format_counts() == result.format_counts() == expected
    assert store.query_rows("from trials order by trial_id") == expected_trials
    assert {trial["trial_id"] for trial in expected_trials} == {"new", "resumed", "waiting", "sharer", "long", "s"}
    assert query_sorted_values(store, "select event_name from logs") == ["early", "late", "new orphan"]
    assert query_sorted_values(store, "select name from metric_points") == ["new"]
    assert query_sorted_values(store, "select detail[:8] from evidence") == ["retained"] * 3


def test_prune_retains_unexported_trials_and_never_reuses_seq(tmp_path):
    request = PruneRequest(cutoff=CUTOFF, export_destination="/exports")
    with closing(Workspace(tmp_path / "store")) as workspace:
        store = Harness(workspace)
        store.send_records(build_agent_span("whole"), build_agent_span("half"), build_agent_span("verified late"))
        with workspace.store.open_transaction() as connection:
            set_export_watermark(connection, "/exports", 3)
        store.send_records(build_chat_span("half"))
        store.add_evidence({"trace_id": derive_trace_id("verified late"), "status": "pass"})
        result = store.backend.run_operation(PRUNE, request)
        assert (result.trials, result.spans, result.unexported_trials) == (1, 1, 2)

        assert store.backend.run_operation(PRUNE, PruneRequest(cutoff=CUTOFF)).trials == 2
    with closing(Workspace(tmp_path / "store")) as workspace:
        Harness(workspace).send_records(build_agent_span("whole"))
        assert Harness(workspace).query_rows("select seq, service from spans") == [{"seq": 6, "service": "shop"}]


def test_delete_erases_all_bytes_and_preserves_other_trials(store):
    secret = "Zq7-jane"
    conversation_id = f"conversation-{secret}"
    conversation = {"gen_ai.conversation.id": conversation_id}
    resource = {"service.name": "shop", "user": secret}
    score = {"gen_ai.response.id": "resp-1", "gen_ai.evaluation.name": secret, "gen_ai.evaluation.score.value": 1.0}
    store.send_records(
        build_agent_span("turn 1", conversation, resource=resource),
        build_chat_span("turn 1", attributes={"gen_ai.response.id": "resp-1"}),
        build_agent_span("turn 2", conversation),
        build_tool_span("turn 2", secret),
        Log(secret, trace="turn 2"),
        Span("no trial", secret, conversation),
        Log(secret, conversation),
        Log("gen_ai.evaluation.result", score),
        Span("suite", id="root"),
        build_agent_span("suite", build_trial_attributes("retained"), id="a", parent="root"),
        build_chat_span("suite", parent="a"),
        build_agent_span("suite", build_trial_attributes(secret), id="b", parent="root"),
        build_tool_span("suite", secret, parent="b"),
        build_agent_span("bystander"),
    )
    send_metric(store, secret, 0, {"session.id": conversation_id})
    store.add_evidence(
        {"trace_id": derive_trace_id("turn 1"), "status": "pass", "verifier": secret},
        {"kind": "effect", "trace_id": derive_trace_id("turn 2"), "tool_call_id": secret, "status": "pass"},
        {"trial_id": secret, "status": "fail"},
        {"trial_id": "retained", "status": "pass"},
    )
    with store.workspace.store.open_transaction() as connection:
        report = json.dumps({"checks": [{"trials": ["retained", secret]}]})
        row = "uuid(), 'nightly', now(), now(), now(), now(), 'fail', 2, ?, '{}'"
        connection.execute(f"insert into issued_reports select {row}", [report])
    other_id = derive_trace_id("bystander")
    other_trials_query = (
        f"select * exclude spans from trials where trial_id in ('retained', '{other_id}') order by trial_id"
    )
    other_trials, directory = store.query_rows(other_trials_query), store.workspace.store.path.parent

    def find_files_with_secret():
        return [path.name for path in directory.rglob("*") if path.is_file() and secret.encode() in path.read_bytes()]

    assert len(find_files_with_secret()) >= 2
    request = DeleteRequest(scope="conversation", identifier=conversation_id)
    assert store.backend.run_operation(DELETE, request).trials >= 2
    assert store.backend.run_operation(DELETE, DeleteRequest(scope="trial", identifier=secret)).spans == 2

    assert store.query_rows(other_trials_query) == other_trials
    assert len(store.query_rows("from trials")) == 2
    assert query_sorted_values(store, "select count(*) from spans union all select count(*) from logs") == [0, 4]
    assert store.query_rows("select report from gate_reports") == [
        {"report": {"checks": [{"trials": ["retained", "(deleted)"]}]}}
    ]
    assert find_files_with_secret() == []
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in directory.rglob("*")} == {0}
    with pytest.raises(NotFoundError, match="no data for the trial"):
        store.backend.run_operation(DELETE, DeleteRequest(scope="trial", identifier=secret))

    store.send_records(build_agent_span("turn 1", resource=resource))
    assert store.query_rows("select count(*) as n from spans where resource ->> 'user' is not null") == [{"n": 1}]


@pytest.mark.integration
def test_prune_reclaims_disk_space_during_ingest_and_queries(server):
    store, path = Harness(server.workspace), server.workspace.store.path
    store.send_records(*(Span(f"old {n}", attributes={"noise": os.urandom(5000).hex()}) for n in range(2500)))
    server.workspace.store.checkpoint()
    initial_size, stop_event, counts = path.stat().st_size, threading.Event(), []

    def ingest_and_query():
        while not stop_event.wait(0.02):
            store.send_records(Span("new", start=AFTER_CUTOFF, resource={"service.name": f"new {len(counts)}"}))
            counts.append(store.query_rows("select count(*) as n from spans where service like 'new %'")[0]["n"])

    worker = threading.Thread(target=ingest_and_query)
    worker.start()
    result = run_command("prune", "--older-than", CUTOFF.isoformat(), cwd=path.parent)
    was_running = worker.is_alive()
    stop_event.set()
    worker.join()

    assert (result.returncode, was_running) == (0, True), result.stderr
    assert "2,500 spans" in result.stderr
    assert counts == list(range(1, len(counts) + 1))
    assert store.query_rows("select count(*) as n from spans") == [{"n": len(counts)}]
    assert path.stat().st_size < initial_size / 2


@pytest.mark.integration
def test_server_prunes_by_retention_policy(tmp_path):
    with run_server(tmp_path / "store", parse_policy('retention.keep = "30d"'), ListenAddress()) as context:
        store = Harness(context.workspace, "")
        with context.workspace.maintenance_lock:
            store.send_records(build_agent_span("old"), build_agent_span("new", start=time.time() - EPOCH.timestamp()))
        query = "select trace_id from spans"
        wait_until(lambda: len(query_sorted_values(store, query)) < 2, timeout=100)
        assert query_sorted_values(store, query) == [derive_trace_id("new")]
