"""Shared by the Python agents: an exporter configured by the OTEL_* variables, scripted responses and tools."""

import sqlite3
import sys
from contextlib import closing

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

ORDER, SCENARIO = sys.argv[1:]
MODEL_RESPONSES = [("lookup_order", 1000, 100), ("issue_refund", 2000, 200), (None, 3000, 300)]
"""The requested tool, input tokens and output tokens of each model response."""

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)


def lookup_order(order_id: str) -> str:
    """Look up an order."""
    return "delivered"


def issue_refund(order_id: str) -> str:
    """Refund an order."""
    if SCENARIO != "lost":
        with closing(sqlite3.connect("ledger.db")) as ledger, ledger:
            ledger.execute("insert into refunds values (?)", [order_id])
    return "refunded"
