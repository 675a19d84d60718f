"""The OTLP/gRPC receiver."""

import asyncio
from typing import Any

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from outcomegate.collector.otlp.signals import MAX_REQUEST_BYTES, SIGNALS, Signal
from outcomegate.collector.pipeline.ingest import Ingest
from outcomegate.collector.receivers.http_receiver import Authorize
from outcomegate.collector.receivers.statuses import RETRY_AFTER_SECONDS, ErrorResponse, build_error_response
from outcomegate.core.errors import BusyError, TooLargeError, UserError

Context = grpc.aio.ServicerContext[bytes, bytes]

_DEADLINE_TOLERANCE_SECONDS = 0.25
"""A sender's deadline expires slightly before the server's copy of it."""


def create_grpc_server(ingest: Ingest, authorize: Authorize) -> grpc.aio.Server:
    """Return an OTLP server that is not yet bound to a port."""
    return grpc.aio.server(
        handlers=[_build_service_handler(ingest, authorize, signal) for signal in SIGNALS.values()],
        options=[("grpc.max_receive_message_length", MAX_REQUEST_BYTES), ("grpc.so_reuseport", 0)],
    )


def _build_service_handler(ingest: Ingest, authorize: Authorize, signal: Signal) -> Any:
    async def handle_export(_: object, context: Context) -> bytes:
        try:
            metadata: dict[str, Any] = dict(context.invocation_metadata() or ())
            payload = await _read_message(context)
            service = authorize(metadata)
            rejected_count = await asyncio.wrap_future(ingest.submit(signal, payload, service))
        except UserError as error:
            error_response = build_error_response(error)
            ingest.error_counts[signal.name, error_response.http_status] += 1
            _set_status(context, error_response)
            return b""
        return bytes(signal.build_response(rejected_count).SerializeToString())

    # The wire format is that of a unary call, whose handler would never run for an oversized message.
    methods: dict[str, Any] = {"Export": grpc.stream_unary_rpc_method_handler(handle_export)}
    return grpc.method_handlers_generic_handler(signal.grpc_service, methods)


async def _read_message(context: Context) -> bytes:
    """gRPC rejects an oversized message itself and ends the stream, as it does when the sender cancels the call."""
    message: object = await context.read()
    if isinstance(message, bytes):
        return message
    remaining_seconds: float | None = context.time_remaining()
    if remaining_seconds is not None and remaining_seconds < _DEADLINE_TOLERANCE_SECONDS:
        raise BusyError("the call's deadline expired before its message was received")
    raise TooLargeError(f"the message exceeds {MAX_REQUEST_BYTES // 2**20} MiB, or the sender cancelled the call")


def _set_status(context: Context, error_response: ErrorResponse) -> None:
    """Set the call's error status. `context.abort` raises, and its traceback would retain the request until a GC."""
    code, trailers = grpc.StatusCode[error_response.grpc_code], []
    if code is grpc.StatusCode.UNAVAILABLE:
        # Python's exporter reads the first trailer only, and Go's the second.
        retry_info = RetryInfo(retry_delay={"seconds": RETRY_AFTER_SECONDS})
        status = Status(code=code.value[0], message=error_response.message)
        status.details.add().Pack(retry_info)
        trailers = [
            ("google.rpc.retryinfo-bin", retry_info.SerializeToString()),
            ("grpc-status-details-bin", status.SerializeToString()),
        ]
    context.set_code(code)
    context.set_details(error_response.message)
    context.set_trailing_metadata(tuple(trailers))
