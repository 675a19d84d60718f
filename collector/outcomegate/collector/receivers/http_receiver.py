"""The OTLP/HTTP receiver."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from functools import partial

from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message
from google.rpc.status_pb2 import Status
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from outcomegate.collector.otlp.json_encoding import convert_json_request
from outcomegate.collector.otlp.signals import SIGNALS, Signal
from outcomegate.collector.pipeline.ingest import Ingest
from outcomegate.collector.receivers.bodies import BodyReader, get_media_type
from outcomegate.collector.receivers.statuses import build_error_response
from outcomegate.core.errors import UnsupportedError, UserError

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

Authorize = Callable[[Mapping[str, str]], str | None]
"""Maps request headers to the service that the token is restricted to, or None. Raises if access is denied."""


def build_otlp_routes(ingest: Ingest, authorize: Authorize) -> list[Route]:
    """Return the route `/v1/<signal>` of each signal."""
    methods = ["POST", "GET", "PUT", "PATCH", "DELETE", "OPTIONS"]
    body_reader = BodyReader()
    return [
        Route(f"/v1/{name}", partial(_handle_export, ingest, authorize, body_reader, signal), methods=methods)
        for name, signal in SIGNALS.items()
    ]


async def _handle_export(
    ingest: Ingest, authorize: Authorize, body_reader: BodyReader, signal: Signal, request: Request
) -> Response:
    content_type = get_media_type(request)
    if request.method != "POST":
        return encode_response(Status(message="OTLP requests are sent by POST"), content_type, 405, {"Allow": "POST"})

    def submit_body(body: bytes) -> Future[int]:
        payload = convert_json_request(signal, body) if content_type == JSON and body else body
        return ingest.submit(signal, payload, service)

    try:
        service = authorize(request.headers)
        if content_type not in (PROTOBUF, JSON):
            raise UnsupportedError(f"unsupported content type {content_type!r}: use {PROTOBUF} or {JSON}")
        rejected_count = await asyncio.wrap_future(
            await body_reader.read(request, submit_body, is_nonblocking=content_type == PROTOBUF)
        )
    except UserError as error:
        error_response = build_error_response(error)
        ingest.error_counts[signal.name, error_response.http_status] += 1
        return encode_response(
            Status(message=error_response.message),
            content_type,
            error_response.http_status,
            error_response.http_headers,
        )
    return encode_response(signal.build_response(rejected_count), content_type, 200, None)


def encode_response(message: Message, content_type: str, status: int, headers: Mapping[str, str] | None) -> Response:
    """Return a response with `message` as protobuf if `content_type` is protobuf, and as JSON otherwise."""
    if content_type == PROTOBUF:
        return Response(message.SerializeToString(), status, headers, PROTOBUF)
    return Response(MessageToJson(message, indent=None), status, headers, JSON)
