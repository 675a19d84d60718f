"""Measures the response time of each web page on a million spans, and of the page of a 5,000-span trial."""

import html
import re
import statistics
import time

import httpx

from tests.benchmarks import receivers
from tests.benchmarks.load import derive_trial_id
from tests.benchmarks.stores import build_lean_store, copy_directory, scale_count
from tests.support.otlp import build_agent_span, build_chat_span, build_tool_span, build_trace_request

LONG_TRIAL_SPANS = 5000
_PAGES = {
    "Overview": "/",
    "Trials": "/trials",
    "Trials: searched, sorted, page 20": "/trials?q=task-1&sort=-cost&page=20",
    "Trials that violate a check": "/trials?variant=v2&check=max_false_success_rate",
    "One trial": f"/trial?id={derive_trial_id(0, 7)}",
    "Unknown effects": "/effects",
    "Unmatched evidence": "/unmatched",
    "Compare": "/compare?variant=v2&baseline=v1",
    "Reports": "/reports",
    "SQL console": "/sql?q=select model, count(*), sum(cost_usd) from llm_calls group by all",
    f"A trial of {LONG_TRIAL_SPANS:,} spans": "/trial?id=long",
}


def run_benchmark():
    """Yield one row per page, with the median of five requests on a current cache."""
    span_count = scale_count(1_000_000)
    directory = copy_directory(build_lean_store(span_count))
    with receivers.run_outcomegate(directory) as receiver:
        token = (directory / "outcomegate.duckdb.token").read_text().strip()
        client_options = {
            "base_url": f"http://127.0.0.1:{receiver.http_port}",
            "headers": {"Authorization": f"Bearer {token}"},
        }
        with httpx.Client(**client_options, trust_env=False, timeout=600) as client:
            protobuf = {"Content-Type": "application/x-protobuf"}
            client.post("/v1/traces", content=_build_long_trial(), headers=protobuf).raise_for_status()
            span_path = html.unescape(re.search(r'"(/span\?.*?)"', client.get("/trial?id=long").text)[1])
            for name, path in (_PAGES | {"One span": span_path}).items():
                seconds = statistics.median(_time_request(client, path) for _ in range(5))
                yield f"Page on {span_count:,} spans: {name}", "1 s", f"{seconds:.2f} s"


def _time_request(client, path):
    start_time = time.perf_counter()
    client.get(path).raise_for_status()
    return time.perf_counter() - start_time


def _build_long_trial():
    """Return a request with alternating model calls and refunds: 2,500 cost lines and 2,500 unknown effects."""
    calls = [
        build_tool_span("long", "issue_refund", {"order_id": f"A-{n}"}, f"call-{n}", start=n)
        if n % 2
        else build_chat_span("long", 1000 + n, model="gpt-4o", start=n)
        for n in range(1, LONG_TRIAL_SPANS)
    ]
    root = build_agent_span("long", {"outcomegate.trial.id": "long"}, end=LONG_TRIAL_SPANS)
    return build_trace_request([root, *calls]).SerializeToString()
