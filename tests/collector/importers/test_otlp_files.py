"""Compression and signal detection of OTLP files."""

import gzip
from compression import zstd

import pytest

from outcomegate.collector.importers.otlp_files import read_requests
from outcomegate.collector.otlp.signals import LOGS, METRICS, TRACES
from outcomegate.core.errors import UserError
from tests.benchmarks.load import generate_requests

PAYLOADS = list(generate_requests(2, 10))


@pytest.mark.parametrize("codec", [gzip, zstd], ids=["gzip", "zstd"])
def test_read_requests_reads_compressed_file_and_rejects_truncated_one(tmp_path, codec):
    first, second = (codec.compress(len(payload).to_bytes(4) + payload) for payload in PAYLOADS)
    file = tmp_path / "traces"
    file.write_bytes(first + second)
    assert [payload for _, payload in read_requests(file)] == PAYLOADS
    for truncated_length in range(1, len(second)):
        file.write_bytes(first + second[:truncated_length])
        with pytest.raises(UserError, match=r"not valid (gzip|zstd) data"):
            list(read_requests(file))


@pytest.mark.parametrize(
    ("signal", "name", "items", "item"),
    [
        (TRACES, "spans", "spans", {"trace_id": b"t" * 16, "span_id": b"s" * 8, "start_time_unix_nano": 1}),
        (TRACES, "spans", "spans", {"trace_id": b"t" * 16, "span_id": b"s" * 8}),
        (LOGS, "logs", "log_records", {"time_unix_nano": 1, "dropped_attributes_count": 1}),
        (METRICS, "metrics", "metrics", {"name": "t" * 16, "description": "s" * 8, "sum": {"is_monotonic": True}}),
    ],
)
def test_read_requests_detects_signal_of_protobuf_file(tmp_path, signal, name, items, item):
    payload = signal.request_class(**{f"resource_{name}": [{f"scope_{name}": [{items: [item]}]}]}).SerializeToString()
    (tmp_path / "sent").write_bytes(payload)
    assert list(read_requests(tmp_path / "sent")) == [(signal, payload)]
