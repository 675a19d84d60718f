"""The HTTP API: health, evidence, SQL, the gate report, backups and operations."""

import asyncio
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, BinaryIO
from urllib.parse import quote

import pyarrow as pa
from pydantic import BaseModel, ValidationError
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Route

from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.queries.result_formats import render_row_chunks
from outcomegate.app.backends.arrow_stream import ARROW_MEDIA_TYPE, deserialize_table, serialize_in_chunks
from outcomegate.app.backends.local import LocalBackend
from outcomegate.app.backends.operations.gate import GATE
from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.runtime.access import Caller
from outcomegate.app.runtime.cross_site import has_foreign_origin
from outcomegate.app.runtime.policy_source import POLICY_ERROR_HEADER
from outcomegate.app.runtime.privacy import PRIVACY_HEADER, compute_privacy_hash
from outcomegate.app.server.operations import OPERATIONS
from outcomegate.collector.evidence.records import build_evidence_table, validate_evidence_table
from outcomegate.collector.receivers.bodies import BodyReader, get_media_type
from outcomegate.collector.receivers.http_receiver import JSON
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.config.loading import format_validation_error
from outcomegate.core.config.server_settings import Scope
from outcomegate.core.errors import AccessError, NotFoundError, UnsupportedError, UserError
from outcomegate.core.time import parse_time

MAX_EVIDENCE_TABLE_BYTES = 512 * 2**20
MAX_CONCURRENT_QUERIES = 3
_MAX_ERROR_CHARACTERS = 500


class _PolicyBody(BaseModel):
    policy: AnalysisPolicy | None = None
    """None selects the server's policy."""


class _SqlBody(_PolicyBody):
    query: str
    parameters: dict[str, Any] | None = None


class _OperationBody(_PolicyBody):
    request: dict[str, Any]


def build_routes(context: ServerContext) -> list[BaseRoute]:
    """Return the routes of `/healthz` and `/api`."""
    api = _ApiHandlers(context)
    return [
        Route("/healthz", api.get_health),
        Route("/api/evidence", api.add_evidence, methods=["POST"]),
        Route("/api/sql", api.run_sql, methods=["POST"]),
        Route("/api/gate", api.get_gate_report),
        Route("/api/backup", api.download_backup, methods=["POST"]),
        Route("/api/operations/{name}", api.run_operation, methods=["POST"]),
    ]


class _ApiHandlers:
    """The route handlers. Evidence, user SQL and other requests use separate threads, so none blocks another."""

    def __init__(self, context: ServerContext) -> None:
        self._context = context
        self._request_reader = BodyReader()
        self._evidence_reader = BodyReader()
        self._evidence_table_reader = BodyReader(MAX_EVIDENCE_TABLE_BYTES)
        self._query_executor = ThreadPoolExecutor(MAX_CONCURRENT_QUERIES, "query")

    async def get_health(self, request: Request) -> Response:
        authorization = request.headers.get("authorization")
        if has_foreign_origin(request.headers) and not self._context.access.has_valid_token(authorization):
            raise AccessError("a request whose Origin is not loopback requires a token")
        privacy_hash = compute_privacy_hash(self._context.policy)
        return JSONResponse({"status": "ok"}, headers={PRIVACY_HEADER: privacy_hash} if privacy_hash else None)

    async def add_evidence(self, request: Request) -> Response:
        caller = self._authorize_request("evidence", request)
        is_table = get_media_type(request) == ARROW_MEDIA_TYPE

        def append_records(records: pa.Table) -> Response:
            added_count = self._context.workspace.writer.append_evidence(
                records, is_live=not is_table, sent_by=caller.name
            )
            return JSONResponse({"added": added_count, "already_stored": len(records) - added_count})

        if is_table:
            return await self._evidence_table_reader.read(
                request, lambda body: append_records(validate_evidence_table(deserialize_table(body)))
            )
        return await _read_json(self._evidence_reader, request, lambda value: append_records(_build_records(value)))

    async def run_sql(self, request: Request) -> Response:
        self._authorize_request("read", request)
        body = await _read_json(self._request_reader, request, lambda value: _validate_model(_SqlBody, value))
        table = await asyncio.wrap_future(
            self._query_executor.submit(lambda: self._create_backend(body).run_sql(body.query, body.parameters))
        )
        headers = self._build_policy_headers(body)
        if request.headers.get("accept") == ARROW_MEDIA_TYPE:
            return StreamingResponse(serialize_in_chunks(table), headers=headers, media_type=ARROW_MEDIA_TYPE)
        return StreamingResponse(render_row_chunks(table, "json"), headers=headers, media_type=JSON)

    async def get_gate_report(self, request: Request) -> Response:
        self._authorize_request("read", request)
        fields: dict[str, Any] = {name: value for name, value in request.query_params.items() if name != "variant"}
        fields |= {"variants": request.query_params.getlist("variant")}
        fields |= {bound: parse_time(fields.get(bound)) for bound in ("since", "until")}
        selection = _validate_model(Selection, fields)
        report = await asyncio.to_thread(lambda: self._create_backend(_PolicyBody()).run_operation(GATE, selection))
        return Response(report.model_dump_json(), media_type=JSON)

    async def download_backup(self, request: Request) -> Response:
        self._authorize_request("admin", request)
        body = await _read_json(self._request_reader, request, lambda value: _validate_model(_PolicyBody, value))

        def open_backup() -> BinaryIO:
            with self._context.workspace.create_backup(self._create_backend(body).policy) as path:
                return path.open("rb")  # The descriptor stays readable after the file is deleted.

        backup_file = await asyncio.to_thread(open_backup)
        headers = {"Content-Length": str(os.fstat(backup_file.fileno()).st_size)}
        return StreamingResponse(_read_chunks(backup_file), headers=headers, media_type="application/octet-stream")

    async def run_operation(self, request: Request) -> Response:
        name = request.path_params["name"]
        operation = OPERATIONS.get(name)
        self._authorize_request(operation.required_scope if operation else "read", request)
        if operation is None:
            raise NotFoundError(f"unknown operation {name!r}: the client and the server must be of the same release")
        body = await _read_json(self._request_reader, request, lambda value: _validate_model(_OperationBody, value))
        operation_request = _validate_model(operation.request_type, body.request)
        result = await asyncio.to_thread(lambda: self._create_backend(body).run_operation(operation, operation_request))
        return Response(result.model_dump_json(), headers=self._build_policy_headers(body), media_type=JSON)

    def _authorize_request(self, scope: Scope, request: Request) -> Caller:
        return self._context.access.authorize(scope, request.headers.get("authorization"))

    def _create_backend(self, body: _PolicyBody) -> LocalBackend:
        """Call this in a worker thread, because refreshing the policy may block."""
        policy = body.policy or self._context.reloader.refresh_policy().to_analysis_policy()
        return LocalBackend(self._context.workspace, policy)

    def _build_policy_headers(self, body: _PolicyBody) -> dict[str, str]:
        error = None if body.policy else self._context.policy.source.error
        return {POLICY_ERROR_HEADER: quote(error[:_MAX_ERROR_CHARACTERS])} if error else {}


def _read_chunks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        yield from iter(lambda: file.read(2**20), b"")


def _build_records(value: Any) -> pa.Table:
    if not isinstance(value, list):
        raise UserError("the body must be a JSON array of evidence records")
    return build_evidence_table((f"record {number}", record) for number, record in enumerate(value, 1))


async def _read_json[Result](reader: BodyReader, request: Request, convert: Callable[[Any], Result]) -> Result:
    if get_media_type(request) != JSON:
        raise UnsupportedError(f"unsupported content type {get_media_type(request)!r}: use {JSON}")
    return await reader.read(request, lambda body: convert(_parse_json(body)))


def _parse_json(body: bytes) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError(f"the body is not valid JSON: {error}") from None


def _validate_model[Model: BaseModel](model: type[Model], value: Any) -> Model:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        raise UserError(format_validation_error(error)) from None
