"""A resent span is stored once, whether its id is cached, evicted or reloaded after a restart."""

from contextlib import closing
from random import Random

import pytest

from outcomegate.app.runtime.workspace import Workspace
from outcomegate.collector.otlp.signals import TRACES
from outcomegate.collector.pipeline import span_id_filter


@pytest.mark.parametrize("id_bits", [7, 64])
def test_resent_spans_among_new_spans_are_stored_once(tmp_path, monkeypatch, id_bits):
    monkeypatch.setattr(span_id_filter, "MAX_CACHED_SPANS", 120)
    monkeypatch.setattr(span_id_filter, "_MAX_RUN_LENGTH", 30)
    random, sent_spans = Random(id_bits), []
    for _restart in range(3):
        with closing(Workspace(tmp_path / "store")) as workspace:
            for _ in range(20):
                resent_spans = random.sample(sent_spans, min(len(sent_spans), random.choice((0, 1, 1))))
                new_spans = [
                    (random.randbytes(16), random.randrange(1, 2**id_bits).to_bytes(8), len(sent_spans) + index)
                    for index in range(random.randrange(1, 20))
                ]
                sent_spans += new_spans
                workspace.ingest.submit(TRACES, build_request(resent_spans + new_spans)).result()
            with workspace.store.connect() as connection:
                stored = connection.execute("select start_ns from raw_spans order by all").fetchall()
        assert stored == [(start,) for start in range(len(sent_spans))]


def build_request(spans):
    request = TRACES.parse(b"")
    request_spans = request.resource_spans.add().scope_spans.add().spans
    for trace_id, span_id, start in spans:
        request_spans.add(trace_id=trace_id, span_id=span_id, start_time_unix_nano=start)
    return request.SerializeToString()
