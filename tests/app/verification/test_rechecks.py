"""Which verdicts `verify` checks again: a recent `failed`, a stale `verified`, and manually resolved effects."""

import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from outcomegate.app.verification.manual_resolution import resolve_effect
from outcomegate.core.errors import UserError
from tests.app.verification.helpers import build_refund, build_trial, get_effects, get_span_time, verify_store
from tests.support.otlp import build_agent_span
from tests.support.target_systems import HttpLedger, SqliteLedger, build_verifier_toml

KEY = {"outcomegate.effect.idempotency_key": "k"}


@pytest.fixture
def ledger(tmp_path, store):
    """Verifies both effects, by order id, and outcomes, by task id."""
    ledger = SqliteLedger(tmp_path)
    outcome_settings = {"name": "outcome", "tool": None, "query": "select 1 from refunds where order_id = :task_id"}
    store.use_policy(build_verifier_toml(**ledger.settings) + build_verifier_toml(**ledger.settings | outcome_settings))
    return ledger


def build_refund_trial(trial_id, task_id, end, **refund_fields):
    attributes = {"outcomegate.task.id": task_id}
    call = build_refund(trial_id, task_id, start=end - 0.002, end=end - 0.001, **refund_fields)
    return build_trial(trial_id, call, attributes=attributes, start=end - 0.003, end=end)


def get_results(store):
    """Return the outcome and the effect's status for each trial."""
    rows = store.query_rows("select trial_id, outcome, status from trials join effects using (trial_id)")
    return {row["trial_id"]: (row["outcome"], row["status"]) for row in rows}


def count_records(store):
    return len(store.query_rows("from raw_evidence"))


def test_verify_with_late_write_replaces_failed_only_within_an_hour(store, ledger):
    store.send_records(
        *build_refund_trial("recent", "recent", get_span_time() - 3500),
        *build_refund_trial("old", "old", get_span_time() - 3700),
    )
    verify_store(store)
    assert verify_store(store) == [{"failed": 1}, {"failed": 1}]
    with ledger.simulate_outage():
        assert verify_store(store) == [{"unavailable": 1}, {"unavailable": 1}]
    assert count_records(store) == 4
    ledger.add_refunds("recent", "old")
    verify_store(store)
    assert get_results(store) == {"recent": ("verified", "verified"), "old": ("failed", "failed")}


def test_verify_with_write_of_a_later_trial_keeps_the_earlier_trial_failed(store, ledger):
    store.send_records(
        *build_refund_trial("a1", "a", get_span_time() - 60), *build_refund_trial("b1", "b", get_span_time() - 60)
    )
    verify_store(store)
    ledger.add_refunds("a", "b")
    store.send_records(*build_refund_trial("a2", "a", get_span_time()))
    delayed_spans = build_refund_trial("b2", "b", get_span_time())
    verify_store(store)
    store.send_records(*delayed_spans)
    verify_store(store)
    assert get_results(store) == {
        **dict.fromkeys(("a1", "b1"), ("failed", "failed")),
        **dict.fromkeys(("a2", "b2"), ("verified", "verified")),
    }
    record_count = count_records(store)
    assert verify_store(store) == [{"failed": 2}, {"failed": 2}]
    assert count_records(store) == record_count


def test_verify_after_later_attempt_and_trace_stores_the_same_verdict_again(store, ledger):
    ledger.add_refunds("t")
    store.send_records(*build_refund_trial("t", "t", get_span_time() - 60, attributes=KEY))
    verify_store(store)
    # The agent's clock is ahead, so both spans end in the future.
    start = get_span_time()
    store.send_records(
        build_agent_span("next-turn", {"outcomegate.trial.id": "t"}, start=start, end=start + 600),
        build_refund("t", attributes=KEY, start=start, end=start + 600),
    )
    with ledger.simulate_outage():
        verify_store(store)
    assert get_results(store) == {"t": ("unavailable", "unknown")}
    assert verify_store(store) == [{"verified": 1}, {"verified": 1}]
    assert get_results(store) == {"t": ("verified", "verified")}
    assert verify_store(store) == [{}, {}]


def test_verify_with_slow_check_records_the_start_as_observed_at(store):
    request_times = []

    def respond_slowly():
        request_times.append(datetime.now(UTC).replace(tzinfo=None))
        time.sleep(0.2)
        return 200, {"refunds": [1]}

    with closing(HttpLedger()) as service:
        service.responses["/refunds/t"] = respond_slowly
        store.use_policy(build_verifier_toml(**service.settings))
        store.send_records(build_refund("t"))
        verify_store(store)
    assert store.backend.run_sql("from evidence")["observed_at"][0].as_py() <= request_times[0]


def test_verify_after_manual_resolution_still_checks_the_effect(store, tmp_path):
    store.use_policy(build_verifier_toml(**SqliteLedger(tmp_path).settings))
    store.send_records(
        *(
            build_refund("t", name, attributes={"gen_ai.tool.call.id": name})
            for name in ("denied", "verified", "vetoed")
        )
    )
    store.add_evidence({"kind": "effect", "tool_call_id": "vetoed", "status": "denied", "verifier": "approvals"})
    for status in ("denied", "verified"):
        resolve_effect(store.backend, status, status, by="on-call", why="see the ticket")
    assert verify_store(store) == [{"failed": 2}]
    assert get_effects(store) == {"denied": ("failed", 0), "verified": ("failed", 0), "vetoed": ("denied", 0)}
    with pytest.raises(UserError, match="ledger reports this effect as failed"):
        resolve_effect(store.backend, "denied", "denied", by="on-call", why="see the ticket")
