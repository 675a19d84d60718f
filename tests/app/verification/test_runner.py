"""`run_verifiers`, from spans and a real target system to the status of effects and outcomes."""

import json
import signal
import subprocess
from contextlib import closing

import pytest

from outcomegate.app.backends.remote import RemoteBackend
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.app.verification import verdicts
from outcomegate.app.verification.runner import run_verifiers
from outcomegate.core.errors import ResultTooLargeError
from tests.app.verification.helpers import build_refund, build_trial, get_effects, get_span_time, verify_store
from tests.support.harness import COMMAND, CUSTOM_PRICE_POLICY, Harness, parse_policy
from tests.support.otlp import build_agent_span, build_chat_span, build_tool_span
from tests.support.server_process import wait_until
from tests.support.target_systems import HttpLedger, PostgresLedger, SqliteLedger, build_verifier_toml


def build_refund_request(name, *calls):
    parts = [
        {"type": "tool_call", "id": call_id, "name": "refund", "arguments": {"order_id": order}}
        for call_id, order in calls
    ]
    return build_chat_span(
        name, attributes={"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": parts}])}
    )


@pytest.fixture
def ledger(tmp_path, store):
    ledger = SqliteLedger(tmp_path)
    store.use_policy(build_verifier_toml(**ledger.settings))
    return ledger


@pytest.mark.parametrize(
    "ledger_class", [SqliteLedger, HttpLedger, pytest.param(PostgresLedger, marks=pytest.mark.integration)]
)
def test_verify_during_outage_leaves_effects_unknown_until_recovery(store, tmp_path, ledger_class):
    store.send_records(
        *build_trial("timed-out", build_refund("timed-out", error="TimeoutError")),
        *build_trial("absent", build_refund("absent")),
        *build_trial("twice", build_refund("twice")),
    )
    with closing(ledger_class(tmp_path)) as ledger:
        ledger.add_refunds("timed-out", "twice", "twice")
        store.use_policy(build_verifier_toml(**ledger.settings))
        with ledger.simulate_outage():
            assert verify_store(store) == verify_store(store) == [{"unavailable": 3}]
        assert set(get_effects(store).values()) == {("unknown", 0)}
        assert len(stored := store.query_rows("from evidence")) == 3
        assert "4711" not in "".join(
            record["detail"].replace(str(getattr(ledger, "port", "")), "") for record in stored
        )

        assert verify_store(store) == [{"verified": 2, "failed": 1}]
        assert get_effects(store) == {"timed-out": ("verified", 0), "absent": ("failed", 0), "twice": ("verified", 1)}
        assert verify_store(store) == [{}]


def test_verify_with_recheck_replaces_verdict_except_during_outage(store, ledger):
    store.send_records(*build_trial("late", build_refund("late")), *build_trial("other", build_refund("other")))
    assert verify_store(store, trial_prefix="la") == [{"failed": 1}]
    ledger.add_refunds("late")
    (late,) = store.query_rows("select effect_id from effects where trial_id = 'late'")
    assert verify_store(store, recheck=True, **late) == [{"verified": 1}]
    with ledger.simulate_outage():
        assert verify_store(store, recheck=True) == [{"unavailable": 2}]
    assert get_effects(store) == {"late": ("verified", 0), "other": ("unknown", 0)}


def test_verify_in_grace_period_leaves_absent_effect_unknown(store, ledger):
    store.use_policy(build_verifier_toml(**ledger.settings, due="10m"))
    ledger.add_refunds("applied")
    key = {"outcomegate.effect.idempotency_key": "k"}
    store.send_records(
        *build_trial("old", build_refund("old", start=get_span_time() - 700)),
        *build_trial("recent", build_refund("recent", start=get_span_time() - 60)),
        *build_trial("applied", build_refund("applied", start=get_span_time() - 60)),
        *build_trial(
            "retried", *(build_refund("retried", start=get_span_time() - age, attributes=key) for age in (700, 60))
        ),
    )
    verify_store(store)
    statuses = {order: status for order, (status, _) in get_effects(store).items()}
    assert statuses == {"old": "failed", "recent": "unknown", "applied": "verified", "retried": "unknown"}


def test_verify_after_further_attempt_checks_effect_again(store, ledger):
    key = {"outcomegate.effect.idempotency_key": "k"}
    ledger.add_refunds("repeated")
    store.send_records(
        *build_trial("retried", build_refund("retried", attributes=key)),
        *build_trial("repeated", build_refund("repeated")),
    )
    assert verify_store(store) == [{"verified": 1, "failed": 1}]

    ledger.add_refunds("retried", "repeated")
    store.send_records(
        build_refund("retried", attributes=key, start=9),
        build_refund("repeated", start=get_span_time() - 1, end=get_span_time()),
    )
    verify_store(store)
    totals = "select trial_id, effects_verified, effects_failed, effects_duplicate from trials order by 1"
    assert [tuple(row.values()) for row in store.query_rows(totals)] == [("repeated", 2, 0, 1), ("retried", 1, 0, 0)]
    assert verify_store(store) == [{}]


def test_verify_with_shared_span_call_id_or_key_gives_each_effect_its_verdict(store, ledger):
    ledger.add_refunds("ids-1", "bare-1", "key")
    shared = {"outcomegate.effect.idempotency_key": "k"}
    store.send_records(
        *build_trial("ids", build_refund_request("ids", ("c1", "ids-1"), ("c2", "ids-2"))),
        *build_trial("bare", build_refund_request("bare", (None, "bare-1"), (None, "bare-2"))),
        *build_trial(
            "key",
            build_refund("key", attributes=shared),
            build_tool_span("key", "email", {"order_id": "mail"}, attributes=shared),
        ),
        *build_trial(
            "waits", build_refund_request("waits", ("c3", "waits")), attributes={"outcomegate.completion": "waiting"}
        ),
        *build_trial("denied", build_refund("denied", attributes={"outcomegate.tool.decision": "denied"})),
        build_refund_request("open", ("c4", "open")),
    )
    verify_store(store)
    assert {order: status for order, (status, _) in get_effects(store).items()} == {
        **dict.fromkeys(("ids-1", "bare-1", "key"), "verified"),
        **dict.fromkeys(("ids-2", "bare-2"), "failed"),
        **dict.fromkeys(("mail", "waits", "open"), "unknown"),
        "denied": "denied",
    }
    assert not store.query_rows("from evidence where unmatched")


def test_verify_checks_outcomes_only_of_finished_trials_in_scope(store, ledger):
    query = "select 1 from refunds where order_id = :task_id"
    store.use_policy(build_verifier_toml(**ledger.settings | {"tool": None, "query": query, "service": "sh*"}))
    ledger.add_refunds("done")
    store.send_records(
        *build_trial("done"),
        *build_trial("not-done"),
        *build_trial("abandoned", error="boom"),
        *build_trial("no-task", attributes={"outcomegate.task.id": None}),
        *build_trial("waits", attributes={"outcomegate.completion": "waiting"}),
        *build_trial("other-service", resource={"service.name": "billing"}),
        build_chat_span("open", attributes={"outcomegate.trial.id": "open"}),
    )
    verify_store(store)
    assert {row["trial_id"]: row["outcome"] for row in store.query_rows("from trials")} == {
        "done": "verified",
        **dict.fromkeys(("not-done", "abandoned"), "failed"),
        "no-task": "unavailable",
        **dict.fromkeys(("waits", "other-service", "open"), "missing"),
    }

    ledger.add_refunds("not-done")
    store.send_records(
        build_agent_span(
            "next-turn", {"outcomegate.trial.id": "not-done"}, start=get_span_time() - 1, end=get_span_time()
        )
    )
    assert verify_store(store) == [{"verified": 1, "unavailable": 1}]


def test_verify_with_changing_error_detail_limits_unavailable_records(store, monkeypatch):
    monkeypatch.setattr(verdicts, "MAX_UNAVAILABLE_RECORDS", 2)
    store.use_policy(build_verifier_toml(type="command", command=["sh", "-c", "echo $$; exit 3"]))
    store.send_records(*build_trial("t", build_refund("t")))
    assert [verify_store(store) for _ in range(3)] == [[{"unavailable": 1}]] * 3
    assert store.query_rows("select count(*) as records from raw_evidence") == [{"records": 2}]


@pytest.mark.integration
def test_verify_with_backlog_over_query_rows_checks_every_target(tmp_path):
    policy = "[limits]\nquery_rows = 4\n" + build_verifier_toml(**SqliteLedger(tmp_path).settings)
    with closing(Workspace(tmp_path / "outcomegate.duckdb", parse_policy(policy))) as workspace:
        store = Harness(workspace, policy)
        store.send_records(*build_trial("t", *(build_refund("t", str(order)) for order in range(5))))
        assert verify_store(store) == [{"failed": 5}]


def test_verify_through_http_api_with_backlog_over_query_rows_checks_every_target(tmp_path):
    policy = build_verifier_toml(**SqliteLedger(tmp_path).settings)
    with run_server(tmp_path / "outcomegate.duckdb", parse_policy("limits.query_rows = 4"), ListenAddress()) as server:
        store = Harness(server.workspace, policy)
        store.send_records(*build_trial("t", *(build_refund("t", str(order)) for order in range(5))))
        url, token = server.server_info.url, server.server_info.token
        with closing(RemoteBackend(url, token, store.backend.policy, is_local=True)) as backend:
            with pytest.raises(ResultTooLargeError):
                backend.run_sql("from effects")
            assert run_verifiers(backend, store.policy)[0].counts == {"failed": 5}


def test_verify_with_redacted_value_is_unavailable(tmp_path):
    ledger = SqliteLedger(tmp_path)
    ledger.add_refunds("A-1", "A-4111111111111111")
    policy = '[privacy]\nmask = ["[0-9]{16}"]\n' + build_verifier_toml(**ledger.settings)
    with closing(Workspace(tmp_path / "outcomegate.duckdb", parse_policy(policy))) as workspace:
        store = Harness(workspace, policy)
        store.send_records(
            *build_trial("t", *(build_refund("t", order) for order in ("A-1", "A-4111111111111111", "[REDACTED]")))
        )
        assert verify_store(store) == [{"verified": 1, "unavailable": 2}]


@pytest.mark.integration
def test_verify_with_inventory_records_untraced_effects(store, ledger):
    store.use_policy(
        build_verifier_toml(**ledger.settings, inventory="select order_id from refunds where :since < '2027'")
    )
    ledger.add_refunds("traced", "untraced", "untraced")

    def build_keyed_trial(name):
        return build_trial(name, build_refund(name, attributes={"outcomegate.effect.idempotency_key": name}))

    store.send_records(*build_keyed_trial("traced"))
    assert [run_verifiers(store.backend, store.policy)[0].untraced for _ in range(2)] == [1, 0]
    unmatched = "select idempotency_key, count from evidence where unmatched"
    assert store.query_rows(unmatched) == [{"idempotency_key": "untraced", "count": 2}]

    store.send_records(*build_keyed_trial("untraced"))
    assert verify_store(store) == [{"verified": 1}]
    assert (store.query_rows(unmatched), get_effects(store)["untraced"]) == ([], ("verified", 1))


@pytest.mark.integration
def test_verify_command_after_sigint_preserves_completed_verdicts(server):
    store, directory = Harness(server.workspace), server.workspace.store.path.parent
    store.send_records(*(span for n in range(4) for span in build_trial(f"t{n}", build_refund(f"t{n}", start=n))))
    script = 'if [ "$1" = t2 ]; then touch blocked; sleep 600; fi'
    policy = build_verifier_toml(type="command", command=["sh", "-c", script, "sh", "{order_id}"], concurrency=1)
    (directory / "outcomegate.toml").write_text(CUSTOM_PRICE_POLICY + policy)
    with subprocess.Popen([COMMAND, "verify"], cwd=directory, stderr=subprocess.PIPE, text=True) as process:
        wait_until((directory / "blocked").exists)
        process.send_signal(signal.SIGINT)
        assert (process.wait(30), "interrupted" in process.stderr.read()) == (2, True)
    assert [status for status, _ in get_effects(store).values()] == ["verified", "verified", "unknown", "unknown"]
