"""A served store for the tests of the web pages: two variants of a refund agent, and one issued report."""

import json
import sqlite3
from contextlib import closing, contextmanager
from datetime import timedelta
from uuid import uuid4

from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.core.config.loading import read_policy
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness
from tests.support.otlp import EPOCH, build_agent_span, build_chat_span, build_tool_span

POLICY = f"""{CUSTOM_PRICE_POLICY}
[tools]
read_only = ["lookup_order"]
effect = ["issue_refund"]

[[verifiers]]
name = "ledger"
type = "sql"
tool = "issue_refund"
url = "sqlite:///ledger.db"
query = "select 1 from refunds where order_id = :order_id"
"""
TASKS = 30
TIMED_OUT_TRIAL_ID = "v2/task 7"
"""The one trial that fails the gate: its refund timed out and has no evidence."""


@contextmanager
def run_shop_server(directory, policy=POLICY):
    """Yield the context and a harness of a server with `policy` and an empty store in `directory`."""
    (directory / "outcomegate.toml").write_text(policy)
    with run_server(
        directory / "outcomegate.duckdb", read_policy(directory / "outcomegate.toml"), ListenAddress()
    ) as context:
        yield context, Harness(context.workspace, policy)


def populate_shop(store):
    """Add the trials and their evidence to `store`.

    A model call has 1,000 input tokens in v1 and 2,000 in v2, so their trials cost $0.0056 and $0.0096.
    """
    spans, evidence = [], []
    for variant, input_tokens in (("v1", 1000), ("v2", 2000)):
        for task in range(TASKS):
            name = f"{variant}/task {task}"
            spans += _build_trial(name, variant, task, input_tokens)
            evidence += [
                {"trial_id": name, "status": "verified", "verifier": "tests", "detail": "the ticket is closed"},
                {"trial_id": name, "kind": "quality", "score": 0.5 + task / 100, "verifier": "judge"},
            ]
            if name != TIMED_OUT_TRIAL_ID:
                effect_evidence = {
                    "kind": "effect",
                    "tool_call_id": "call-2",
                    "status": "verified",
                    "verifier": "ledger",
                }
                evidence.append({"trial_id": name} | effect_evidence)
    store.add_evidence(*evidence)
    store.send_records(*spans)


def create_ledger(directory, *order_ids):
    """Create the verifier's SQLite database in `directory`, with one refund for each of `order_ids`."""
    with closing(sqlite3.connect(directory / "ledger.db")) as ledger, ledger:
        ledger.execute("create table refunds (order_id)")
        ledger.executemany("insert into refunds values (?)", [(order_id,) for order_id in order_ids])


def insert_issued_report(store, schedule="nightly", failure="the webhook responded with 502"):
    """Store a report of `schedule` with one failed and one successful delivery attempt, and return its id."""
    report, report_id = store.run_gate(), uuid4()
    start, end = (EPOCH.replace(tzinfo=None) + timedelta(days=days) for days in (0, 1))
    report_row = [report_id, schedule, end, end, start, end, report.verdict, 2 * TASKS, report.model_dump_json(), "{}"]
    with store.workspace.store.open_transaction() as connection:
        connection.execute(f"insert into issued_reports values ({', '.join('?' * len(report_row))})", report_row)
        for attempt in ((1, "failed", end, end, 502, failure), (2, "delivered", end, end, 200, None)):
            connection.execute(
                "insert into delivery_attempts values (?, 'webhook', ?, ?, ?, ?, ?, ?)", [report_id, *attempt]
            )
    return str(report_id)


def _build_trial(name, variant, task, input_tokens):
    start, order = 600 * task + input_tokens / 10, {"order_id": f"{variant}-{task}"}
    refund = order | {"amount_cents": 4599}
    messages = {
        "gen_ai.input.messages": json.dumps(
            [{"role": "user", "parts": [{"type": "text", "content": "My order arrived broken.\nPlease refund it."}]}]
        ),
        "gen_ai.output.messages": json.dumps(
            [{"role": "assistant", "parts": [{"type": "tool_call", "name": "lookup_order", "arguments": order}]}]
        ),
    }
    trial_attributes = {
        "outcomegate.trial.id": name,
        "outcomegate.variant": variant,
        "outcomegate.task.id": f"task {task}",
    }
    total_usage = {"gen_ai.usage.input_tokens": 2 * input_tokens, "gen_ai.usage.output_tokens": 200}
    error = "timed out after 5 s" if name == TIMED_OUT_TRIAL_ID else None
    return [
        build_agent_span(name, trial_attributes | total_usage, start=start, end=start + 12),
        build_chat_span(name, input_tokens, attributes=messages, id="ask", start=start, end=start + 2),
        build_tool_span(name, "lookup_order", order, "call-1", start=start + 2),
        build_chat_span(name, input_tokens, start=start + 3, end=start + 6),
        build_tool_span(
            name, "issue_refund", refund, "call-2", id="refund", start=start + 6, end=start + 11, error=error
        ),
    ]
