"""Generates load from the captured runs of real agent frameworks, repeated with new ids."""

import itertools
import random
import re

from outcomegate.collector.importers.otlp_files import read_requests
from outcomegate.collector.otlp.signals import TRACES
from tests.support.harness import PUBLIC_DATA

_ID_PREFIX_PATTERN = re.compile(rb"(call_|toolu_|chatcmpl-|resp_|msg_)[0-9a-f]{8}")


def build_framework_requests(count, spans_per_request):
    """Return `count` requests of at least `spans_per_request` spans, each of which mixes several services."""
    runs = [
        b"".join(payload for path in sorted(directory.glob("traces-*")) for _, payload in read_requests(path))
        for directory in sorted((PUBLIC_DATA / "frameworks").glob("*/*/"))
    ]
    rng, payloads = random.Random(0), []
    run_copies = (_randomize_ids(run, rng) for run in itertools.cycle(runs))
    for _ in range(count):
        run_payloads, spans = [], 0
        while spans < spans_per_request:
            payload, run_span_count = next(run_copies)
            run_payloads.append(payload)
            spans += run_span_count
        payloads.append(b"".join(run_payloads))
    return payloads


def _randomize_ids(run, rng):
    """Return `run` with new trace, span, call, response, conversation and order ids, and its span count."""
    request, new_ids = TRACES.parse(run), {b"": b""}
    spans = [
        span
        for resource_spans in request.resource_spans
        for scope in resource_spans.scope_spans
        for span in scope.spans
    ]
    offset_ns = rng.randrange(86_400 * 10**9)
    for span in spans:
        for field in ("trace_id", "span_id", "parent_span_id"):
            original_id = getattr(span, field)
            setattr(span, field, new_ids.setdefault(original_id, rng.randbytes(len(original_id))))
        span.start_time_unix_nano += offset_ns
        span.end_time_unix_nano += offset_ns
    unique_prefix = rng.randbytes(4).hex().encode()
    payload = (
        request.SerializeToString().replace(b"conv-7f3a", b"c" + unique_prefix).replace(b"A-1042", unique_prefix[:6])
    )
    return _ID_PREFIX_PATTERN.sub(lambda match: match[1] + unique_prefix, payload), len(spans)
