"""Decodes metric export requests into one row per data point."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson
import pyarrow as pa
from google.protobuf.message import Message
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric

from outcomegate.collector.otlp.decode import DecodedBatch
from outcomegate.collector.otlp.resource_scopes import decode_resource_scope
from outcomegate.collector.otlp.values import to_json_number, to_python_attributes

_SCHEMA = pa.schema(
    {
        "request": pa.int64(),
        **dict.fromkeys(("origin_id", "start_ns", "time_ns"), pa.uint64()),
        **dict.fromkeys(("name", "description", "unit", "type", "attributes", "point"), pa.string()),
    }
)


def decode_metrics(payloads: Sequence[bytes]) -> DecodedBatch:
    """Return the data points in the protobuf `payloads`."""
    rows, resource_scopes = [], set()
    for request_index, payload in enumerate(payloads):
        for resource_group in ExportMetricsServiceRequest.FromString(payload).resource_metrics:
            resource = resource_group.resource.SerializeToString()
            for scope_group in resource_group.scope_metrics:
                scope = scope_group.scope.SerializeToString()
                resource_scope = decode_resource_scope(
                    resource, resource_group.schema_url, scope, scope_group.schema_url
                )
                resource_scopes.add(resource_scope)
                shared_columns = {"request": request_index, "origin_id": resource_scope.origin_id}
                rows += [shared_columns | point for metric in scope_group.metrics for point in _iterate_points(metric)]
    return DecodedBatch(pa.Table.from_pylist(rows, _SCHEMA), resource_scopes, [0] * len(payloads))


def _iterate_points(metric: Metric) -> Iterator[dict[str, Any]]:
    metric_type = metric.WhichOneof("data")
    if metric_type is None:
        return
    series = _to_python_field(getattr(metric, metric_type))
    if metric.metadata:
        series["metadata"] = to_python_attributes(metric.metadata)
    for point in series.pop("data_points", []):
        yield {
            "name": metric.name,
            "description": metric.description or None,
            "unit": metric.unit or None,
            "type": metric_type,
            "start_ns": point.pop("start_time_unix_nano", 0),
            "time_ns": point.pop("time_unix_nano", 0),
            "attributes": orjson.dumps(point.pop("attributes", {})),
            "point": orjson.dumps(series | point),
        }


def _to_python_field(value: Any) -> Any:
    match value:
        case Message():
            return {
                field.name: to_python_attributes(content)
                if field.name.endswith("attributes")
                else _to_python_field(content)
                for field, content in value.ListFields()
            }
        case float():
            return to_json_number(value)
        case bytes():
            return value.hex()
        case int() | str():
            return value
    return [_to_python_field(item) for item in value]
