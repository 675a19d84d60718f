"""A scripted refund agent for the tutorial. It calls no model and writes to `shop.db` in the working directory."""

import sqlite3
import sys
from contextlib import closing, suppress

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from outcomegate import sdk

ORDERS_BY_VARIANT = {"v1": ["A-1", "A-2", "A-3"], "v2": ["B-1", "B-2", "B-3"]}
TIMEOUT_ORDER_ID = "A-2"
SKIPPED_ORDER_ID = "A-3"


def record_model_call() -> None:
    """Emit the span that an instrumented model client would emit."""
    attributes: dict[str, str | int] = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "example-model",
        "gen_ai.usage.input_tokens": 40_000,
        "gen_ai.usage.output_tokens": 2_500,
    }
    trace.get_tracer("tutorial").start_span("chat example-model", attributes=attributes).end()


def refund_order(database: sqlite3.Connection, order_id: str) -> None:
    """Process `order_id`, and return normally even if it was not refunded."""
    record_model_call()
    with sdk.tool_call("lookup_order", {"order_id": order_id}):
        database.execute("insert or ignore into orders values (?, 'paid')", [order_id])
    if order_id == SKIPPED_ORDER_ID:
        return
    with suppress(TimeoutError), sdk.tool_call("issue_refund", {"order_id": order_id}):
        database.execute("insert into refunds values (?)", [order_id])
        database.execute("update orders set state = 'refunded' where id = ?", [order_id])
        if order_id == TIMEOUT_ORDER_ID:
            raise TimeoutError("the payment service did not respond")


def run_variant(variant: str) -> None:
    """Run one trial for each order of `variant`, and export the spans."""
    provider = TracerProvider(resource=Resource.create({"service.name": "refund-agent"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    with closing(sqlite3.connect("shop.db", autocommit=True)) as database:
        database.execute("create table if not exists orders (id text primary key, state text)")
        database.execute("create table if not exists refunds (order_id text)")
        for order_id in ORDERS_BY_VARIANT[variant]:
            with sdk.trial(f"{variant}-{order_id}", task_id=order_id, variant=variant):
                refund_order(database, order_id)
            print(f"{order_id}: done")
    provider.shutdown()


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in ORDERS_BY_VARIANT:
        sys.exit(f"usage: python agent.py {'|'.join(ORDERS_BY_VARIANT)}")
    run_variant(sys.argv[1])
