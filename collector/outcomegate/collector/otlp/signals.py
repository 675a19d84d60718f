"""The three OTLP signals and their request and response messages."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as metrics
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from outcomegate.collector.otlp.utf8 import build_lenient_class, replace_invalid_utf8
from outcomegate.core.errors import TooLargeError, UserError

MAX_REQUEST_BYTES = 64 * 2**20
MAX_SMALL_FIELDS = 4_000_000
"""Limits fields of at most 8 bytes: an empty span takes 2 bytes on the wire and hundreds in memory."""


@dataclass(frozen=True)
class Signal:
    """An OTLP signal. `items_field` is the repeated field that contains its items."""

    name: str
    items_field: str
    grpc_service: str
    request_class: type[Message]
    response_class: type[Any]

    def parse(self, payload: bytes, *, is_lenient: bool = False) -> Message:
        """Return the request. With `is_lenient` its strings are bytes, and need not be valid UTF-8."""
        if len(payload) > 2 * MAX_SMALL_FIELDS and _estimate_small_field_count(payload) > MAX_SMALL_FIELDS:
            raise TooLargeError(
                f"the request exceeds the limit of {MAX_SMALL_FIELDS:,} fields of at most 8 bytes; send smaller batches"
            )
        try:
            return (
                build_lenient_class(self.request_class.DESCRIPTOR) if is_lenient else self.request_class
            ).FromString(payload)
        except DecodeError as error:
            raise UserError(f"not a valid OTLP {self.name} request in protobuf: {error}") from None

    def repair(self, payload: bytes) -> bytes:
        """Return the request with U+FFFD for invalid UTF-8, as the OTLP specification requires."""
        repaired = replace_invalid_utf8(self.request_class.DESCRIPTOR, payload)
        check_repaired_size(repaired)
        return repaired

    def build_response(self, rejected_count: int) -> Any:
        """Return the export response, which is a partial success if `rejected_count` is not 0."""
        if not rejected_count:
            return self.response_class()
        message = (
            f"{rejected_count} rejected: a trace id must have 16 bytes and a span id 8, and neither may be all zero"
        )
        return self.response_class(
            partial_success={f"rejected_{self.items_field}": rejected_count, "error_message": message}
        )


def check_repaired_size(request: bytes) -> None:
    """Raise `TooLargeError` if `request` exceeds the limit: the 3 bytes of U+FFFD may have replaced 1 byte."""
    if len(request) > MAX_REQUEST_BYTES:
        raise TooLargeError(f"the request exceeds {MAX_REQUEST_BYTES // 2**20} MiB once invalid UTF-8 is replaced")


def _estimate_small_field_count(payload: bytes) -> int:
    """Return an upper bound: the count of bytes that could be a length-delimited tag followed by a length up to 8."""
    data = np.frombuffer(payload, np.uint8)
    return int(np.count_nonzero((data[:-1] & 7 == 2) & (data[1:] <= 8)))


TRACES = Signal(
    "traces",
    "spans",
    "opentelemetry.proto.collector.trace.v1.TraceService",
    traces.ExportTraceServiceRequest,
    traces.ExportTraceServiceResponse,
)
LOGS = Signal(
    "logs",
    "log_records",
    "opentelemetry.proto.collector.logs.v1.LogsService",
    logs.ExportLogsServiceRequest,
    logs.ExportLogsServiceResponse,
)
METRICS = Signal(
    "metrics",
    "data_points",
    "opentelemetry.proto.collector.metrics.v1.MetricsService",
    metrics.ExportMetricsServiceRequest,
    metrics.ExportMetricsServiceResponse,
)
SIGNALS = {signal.name: signal for signal in (TRACES, LOGS, METRICS)}
