"""Builds the HTTP server, and converts exceptions in its routes to error responses."""

from collections.abc import Sequence

import duckdb
import uvicorn
from google.rpc.status_pb2 import Status
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute

from outcomegate.app.server.tls import TlsFiles
from outcomegate.collector.receivers.bodies import get_media_type
from outcomegate.collector.receivers.http_receiver import encode_response
from outcomegate.collector.receivers.statuses import build_error_response
from outcomegate.core.errors import UserError


def create_http_server(routes: Sequence[BaseRoute], tls: TlsFiles | None, drain_seconds: int) -> uvicorn.Server:
    """Return an unstarted server for `routes`. On shutdown it waits `drain_seconds` for in-flight requests."""
    application = Starlette(
        routes=routes,
        exception_handlers={
            UserError: _handle_user_error,
            HTTPException: _handle_routing_error,
            Exception: _handle_internal_error,
        },
    )
    application.router.redirect_slashes = False  # Exporters treat a redirect as success.
    return uvicorn.Server(
        uvicorn.Config(
            application,
            ssl_certfile=tls.certificate if tls else None,
            ssl_keyfile=tls.key if tls else None,
            ws="none",
            log_config=None,
            access_log=False,
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=drain_seconds,
        )
    )


def _handle_user_error(_: Request, error: Exception) -> Response:
    assert isinstance(error, UserError)
    response = build_error_response(error)
    return JSONResponse({"message": response.message}, response.http_status, response.http_headers)


def _handle_internal_error(request: Request, error: Exception) -> Response:
    """Uvicorn logs the traceback. OTLP requests get a 503, because an exporter drops its batch on a 500."""
    is_retryable = request.url.path.startswith("/v1/") or isinstance(error, duckdb.IOException)
    status = Status(message=f"the server failed with {type(error).__name__}; its log has the details")
    return encode_response(status, get_media_type(request), 503 if is_retryable else 500, None)


def _handle_routing_error(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    status = Status(message=f"{error.detail}: {request.method} {request.url.path}")
    return encode_response(status, get_media_type(request), error.status_code, error.headers)
