"""The baseline receiver: generated protobuf classes, a Python loop, and one Arrow insert and commit per request.

python -m tests.benchmarks.baseline STORE HTTP_PORT GRPC_PORT
"""

import asyncio
import gzip
import sys
from concurrent.futures import ThreadPoolExecutor

import duckdb
import grpc
import orjson
import pyarrow as pa
import uvicorn
import uvloop
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route

CREATE_TABLE = """create table spans (
    trace_id varchar, span_id varchar, parent_span_id varchar, name varchar, kind integer, start_ns bigint,
    end_ns bigint, status integer, attributes varchar, events varchar, resource varchar, scope varchar)"""


def to_python_value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [to_python_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return to_python_dict(value.kvlist_value.values)
    return value.bytes_value.hex() if kind == "bytes_value" else kind and getattr(value, kind)


def to_python_dict(pairs):
    return {pair.key: to_python_value(pair.value) for pair in pairs}


def to_json(value):
    return orjson.dumps(value).decode()


def decode_rows(payload):
    for resource_spans in ExportTraceServiceRequest.FromString(payload).resource_spans:
        resource = to_json(to_python_dict(resource_spans.resource.attributes))
        for scope_spans in resource_spans.scope_spans:
            for span in scope_spans.spans:
                events = [(event.name, event.time_unix_nano, to_python_dict(event.attributes)) for event in span.events]
                yield (
                    *(span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex(), span.name, span.kind),
                    *(span.start_time_unix_nano, span.end_time_unix_nano, span.status.code),
                    *(to_json(to_python_dict(span.attributes)), to_json(events), resource, scope_spans.scope.name),
                )


async def serve_requests(store, http_port, grpc_port):
    connection, writer = duckdb.connect(store), ThreadPoolExecutor(1)
    connection.execute(CREATE_TABLE)

    def insert_spans(payload):
        columns = zip(*decode_rows(payload), strict=True)
        connection.register("incoming", pa.table({str(index): column for index, column in enumerate(columns)}))
        connection.execute("insert into spans from incoming")

    async def handle_export(payload, _context=None):
        await asyncio.wrap_future(writer.submit(insert_spans, payload))
        return b""

    async def handle_post(request):
        body = await request.body()
        return Response(await handle_export(gzip.decompress(body) if "content-encoding" in request.headers else body))

    methods = {"Export": grpc.unary_unary_rpc_method_handler(handle_export)}
    service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
    grpc_server = grpc.aio.server(handlers=[service])
    grpc_server.add_insecure_port(f"127.0.0.1:{grpc_port}")
    await grpc_server.start()
    routes = [Route("/v1/traces", handle_post, methods=["POST"]), Route("/healthz", lambda _: Response())]
    config = uvicorn.Config(Starlette(routes=routes), port=int(http_port), log_level="error", timeout_keep_alive=75)
    await uvicorn.Server(config).serve()


if __name__ == "__main__":
    uvloop.run(serve_requests(*sys.argv[1:]))
