"""One matching row in the target system verifies one effect."""

import json
import random
from collections import Counter
from contextlib import closing

import pytest

from outcomegate.app.verification.runner import run_verifiers
from tests.app.verification.helpers import build_trial, get_span_time, verify_store
from tests.support.otlp import build_chat_span, build_tool_span
from tests.support.target_systems import HttpLedger, SqliteLedger, build_verifier_toml

TIMEOUT = "TimeoutError"


def build_refund_call(trial_id, call_id, order_id=None, arguments=None, **fields):
    return build_tool_span(
        trial_id, "refund", {"order_id": order_id or trial_id} | (arguments or {}), call_id, **fields
    )


def get_statuses(store):
    return {row["tool_call_id"]: row["status"] for row in store.query_rows("select tool_call_id, status from effects")}


def get_totals(store):
    """Return the verified, failed and duplicate effects of each trial."""
    rows = store.query_rows("select trial_id, effects_verified, effects_failed, effects_duplicate from trials")
    return {row.pop("trial_id"): tuple(row.values()) for row in rows}


@pytest.fixture
def ledger(tmp_path, store):
    ledger = SqliteLedger(tmp_path)
    store.use_policy(build_verifier_toml(**ledger.settings))
    return ledger


def test_verify_with_timeout_and_retry_and_one_row_verifies_only_the_retry_for_every_type(store, ledger, tmp_path):
    (tmp_path / "A.txt").touch()
    store.send_records(
        *build_trial("t"),
        build_refund_call("t", "timed-out", "A", {"note": "first"}, error=TIMEOUT, start=3),
        build_refund_call("t", "retry", "A", {"note": "second"}, start=9),
        build_refund_call("t", "other-order", "B", start=12),
    )
    with closing(HttpLedger()) as service:
        ledger.add_refunds("A")
        service.add_refunds("A")
        verifiers = {
            "sql": ledger.settings,
            "http": service.settings,
            "file": {"type": "file", "root": str(tmp_path), "path": "{order_id}.txt"},
            "command": {"type": "command", "command": ["test", "-f", f"{tmp_path}/{{order_id}}.txt"]},
        }
        store.use_policy("".join(build_verifier_toml(name=name, **settings) for name, settings in verifiers.items()))
        verify_store(store)
    expected = {"timed-out": "failed", "retry": "verified", "other-order": "failed"}
    for name in verifiers:
        records = store.query_rows("select tool_call_id, status from evidence where verifier = $name", name=name)
        assert dict(tuple(record.values()) for record in records) == expected, name
    assert get_totals(store) == {"t": (1, 2, 0)}
    assert len(service.requests) == 2


def test_verify_with_random_calls_and_ingest_order_verifies_one_effect_for_each_row(store, ledger):
    generator, batches, expected_totals, expected_ok_counts = random.Random(14), [[], [], []], {}, Counter()
    for trial_id in map(str, range(150)):
        call_count, row_count = generator.randint(1, 5), generator.randint(0, 6)
        errors = generator.choices([None, TIMEOUT], k=call_count)
        batches[0] += build_trial(trial_id)
        for index, error in enumerate(errors):
            arguments = {"amount": generator.choice([5, 5.0, 7]), "idempotency_key": f"key-{index}"}
            span = build_refund_call(trial_id, f"call-{index}", arguments=arguments, error=error, start=3 + index)
            generator.choice(batches).append(span)
        if row_count:
            ledger.add_refunds(*[trial_id] * row_count)
        verified_count = min(call_count, row_count)
        expected_totals[trial_id] = (verified_count, call_count - verified_count, max(row_count - 1, 0))
        expected_ok_counts[trial_id] = min(errors.count(None), row_count)
    for batch in batches:
        store.send_records(*batch)
        verify_store(store)
    assert get_totals(store) == expected_totals
    verified_ok = store.query_rows("select trial_id from effects where status = 'verified' and call_status = 'ok'")
    assert Counter(row["trial_id"] for row in verified_ok) == expected_ok_counts
    assert verify_store(store) == [{}]


def test_verify_with_errored_call_and_row_of_another_trial_does_not_verify_it(store, ledger):
    ledger.add_refunds("together", "late-span", "both-errored", "both-applied", "both-applied", "earlier-row")
    store.send_records(
        build_refund_call("t1", "together-errored", "together", error=TIMEOUT, start=3),
        build_refund_call("t2", "together-ok", "together", start=9),
        build_refund_call("t3", "late-span-errored", "late-span", error=TIMEOUT),
        build_refund_call("t4", "both-errored-second", "both-errored", error=TIMEOUT, start=9),
        build_refund_call("t5", "both-applied-errored", "both-applied", error=TIMEOUT),
        build_refund_call("t6", "earlier-row-errored", "earlier-row", error=TIMEOUT),
    )
    verify_store(store)
    store.send_records(
        build_refund_call("t7", "late-span-ok", "late-span", start=9),
        build_refund_call("t8", "both-errored-first", "both-errored", error=TIMEOUT, start=3),
        build_refund_call("t9", "both-applied-ok", "both-applied", start=9),
        # It starts after the row was observed, so it cannot have written that row.
        build_refund_call(
            "t10", "earlier-row-second", "earlier-row", error=TIMEOUT, start=get_span_time(), end=get_span_time()
        ),
    )
    verify_store(store)
    statuses = get_statuses(store)
    failed = {"together-errored", "late-span-errored", "both-errored-second", "earlier-row-second"}
    assert statuses == {call_id: "failed" if call_id in failed else "verified" for call_id in statuses}
    assert verify_store(store) == [{"failed": 1}]


def test_verify_in_grace_period_with_retry_and_one_row_leaves_the_retry_unknown(store, ledger):
    store.use_policy(build_verifier_toml(**ledger.settings, due="10m"))
    ledger.add_refunds("t")
    store.send_records(
        *build_trial("t"), build_refund_call("t", "timed-out", error=TIMEOUT, start=get_span_time() - 30)
    )
    verify_store(store)
    store.send_records(build_refund_call("t", "retry", start=get_span_time() - 5))
    verify_store(store)
    assert get_statuses(store) == {"timed-out": "verified", "retry": "unknown"}
    ledger.add_refunds("t")
    verify_store(store)
    assert get_totals(store) == {"t": (2, 0, 1)}


def test_verify_with_nested_unobserved_and_missing_values_groups_only_equal_checks(store, ledger):
    query = "select 1 from refunds where order_id = :order__id"
    store.use_policy(build_verifier_toml(**ledger.settings | {"query": query}))
    ledger.add_refunds("A", "A", "A", "B")
    requests = [
        {"type": "tool_call", "id": key, "name": "refund", "arguments": {"order": {"id": "A"}, "idempotency_key": key}}
        for key in ("k1", "k2")
    ]
    store.send_records(
        *build_trial("unobserved"),
        build_chat_span(
            "unobserved", attributes={"gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": requests}])}
        ),
        *(build_tool_span("nested", "refund", {"order": {"id": "B", "line": line}}) for line in (1, 2)),
        build_tool_span("nested", "refund", {"order": {}}),
        build_tool_span("nested", "refund"),
    )
    assert verify_store(store) == [{"verified": 3, "failed": 1, "unavailable": 2}]
    assert sorted(get_totals(store).values()) == [(1, 1, 0), (2, 0, 2)]


def test_verify_with_command_that_reads_standard_input_groups_by_all_arguments(store):
    store.use_policy(build_verifier_toml(type="command", command=["grep", "-q", "applied"]))
    store.send_records(
        build_refund_call("t", "timed-out", "applied-1", error=TIMEOUT),
        build_refund_call("t", "retry", "applied-1", start=9),
        build_refund_call("t", "other-order", "applied-2", start=12),
    )
    verify_store(store)
    assert get_statuses(store) == {"timed-out": "failed", "retry": "verified", "other-order": "verified"}


def test_verify_with_effect_id_reports_only_that_effect(store, ledger):
    ledger.add_refunds("t")
    store.send_records(build_refund_call("t", "timed-out", error=TIMEOUT), build_refund_call("t", "retry", start=9))
    (selection,) = store.query_rows("select effect_id from effects where tool_call_id = 'timed-out'")
    assert run_verifiers(store.backend, store.policy, recheck=True, **selection)[0].counts == {"failed": 1}
