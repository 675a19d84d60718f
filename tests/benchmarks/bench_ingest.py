"""Measures spans per second, until acknowledged and queryable, relative to the baseline receiver."""

import gzip
import time

from outcomegate.app.backends.connect import Target, open_backend
from outcomegate.collector.otlp.signals import TRACES
from tests.benchmarks import receivers
from tests.benchmarks.framework_load import build_framework_requests
from tests.benchmarks.load import generate_requests
from tests.benchmarks.senders import PROTOBUF, send_payloads
from tests.benchmarks.stores import create_directory, scale_count
from tests.support.any_otlp import encode_otlp_json
from tests.support.harness import PUBLIC_DATA

SPANS_PER_REQUEST = 512


def run_benchmark():
    """Yield rows of (description, target, measurement)."""
    lean = list(generate_requests(scale_count(2000), SPANS_PER_REQUEST, seed=1))
    protobuf_rate, row = _compare_with_baseline(lean, 32)
    yield "32 senders, HTTP", "3x the baseline", row
    yield "32 senders, gRPC", "3x", _compare_with_baseline(lean, 32, transport="grpc")[1]
    yield "One sender", "1.2x", _compare_with_baseline(lean[: scale_count(600)], 1)[1]
    small = list(generate_requests(scale_count(10_000), 10, seed=2))
    yield "200 senders, 10 spans a request", "8x; p99 250 ms", _compare_with_baseline(small, 200)[1]
    compressed = [gzip.compress(payload, 6) for payload in lean]
    headers = PROTOBUF | {"Content-Encoding": "gzip"}
    yield (
        "gzip",
        "3x",
        _compare_with_baseline(compressed, 32, count_spans=lambda _: SPANS_PER_REQUEST, headers=headers)[1],
    )
    with_messages = list(generate_requests(scale_count(500), SPANS_PER_REQUEST, seed=3, message_bytes=4096))
    yield "4 KB of messages on each model call", "3x", _compare_with_baseline(with_messages, 32)[1]
    if PUBLIC_DATA.is_dir():
        yield (
            "Mixed real dialects",
            "2x",
            _compare_with_baseline(build_framework_requests(scale_count(400), SPANS_PER_REQUEST), 32)[1],
        )

    json_payloads = [encode_otlp_json(TRACES.parse(payload)) for payload in lean[: scale_count(400)]]
    rate, _ = measure_outcomegate_rate(
        create_directory(),
        json_payloads,
        len(json_payloads) * SPANS_PER_REQUEST,
        32,
        headers={"Content-Type": "application/json"},
    )
    yield "OTLP/JSON", "a third of protobuf", f"{rate / protobuf_rate:.0%} ({rate:,.0f} spans/s)"


def measure_outcomegate_rate(directory, payloads, span_count, sender_count, **options):
    """Return the spans per second and the `SendResult` of sending `payloads` to a server in `directory`."""
    with (
        receivers.run_outcomegate(directory) as receiver,
        open_backend(Target(directory / "outcomegate.duckdb")) as backend,
    ):
        initial_count, start_time = _count_stored_spans(backend), time.perf_counter()
        send_result = send_payloads(receiver, payloads, sender_count, **options)
        assert _count_stored_spans(backend) - initial_count == span_count
        return span_count / (time.perf_counter() - start_time), send_result


def measure_baseline_rate(payloads, span_count, sender_count, **options):
    """Return the spans per second of sending `payloads` to the baseline receiver."""
    with receivers.run_baseline(create_directory()) as receiver:
        return span_count / send_payloads(receiver, payloads, sender_count, **options).seconds


def _count_request_spans(payload):
    return sum(
        len(scope.spans)
        for resource_spans in TRACES.parse(payload).resource_spans
        for scope in resource_spans.scope_spans
    )


def _compare_with_baseline(payloads, sender_count, count_spans=_count_request_spans, **options):
    """Return the ingest rate and the formatted comparison. The baseline gets half of `payloads`, to save time."""
    sizes, half = [count_spans(payload) for payload in payloads], len(payloads) // 2
    baseline_spans_per_second = measure_baseline_rate(payloads[:half], sum(sizes[:half]), sender_count, **options)
    spans_per_second, send_result = measure_outcomegate_rate(
        create_directory(), payloads, sum(sizes), sender_count, **options
    )
    rates = f"{spans_per_second:,.0f} vs {baseline_spans_per_second:,.0f} spans/s"
    ratio = spans_per_second / baseline_spans_per_second
    return spans_per_second, f"{ratio:.1f}x ({rates}; p99 {send_result.p99 * 1000:,.0f} ms)"


def _count_stored_spans(backend):
    return backend.run_sql("select count(*) from spans")[0][0].as_py()
