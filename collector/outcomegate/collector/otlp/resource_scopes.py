"""The resource and instrumentation scope of a span, log record or metric point."""

from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import orjson
from google.protobuf.json_format import MessageToDict
from opentelemetry.proto.common.v1.common_pb2 import InstrumentationScope
from opentelemetry.proto.resource.v1.resource_pb2 import Resource

from outcomegate.collector.otlp.values import to_python_attributes


class ResourceScope(NamedTuple):
    """A row of `raw_origins`. `resource`, `scope_attributes` and `details` are JSON text."""

    origin_id: int
    resource: str
    scope_name: str | None
    scope_version: str | None
    scope_attributes: str
    details: str


@lru_cache(maxsize=256)
def decode_resource_scope(
    resource_bytes: bytes, resource_schema_url: str, scope_bytes: bytes, scope_schema_url: str
) -> ResourceScope:
    """Return the row for a serialized resource and scope, with their schema URLs."""
    resource, scope = Resource.FromString(resource_bytes), InstrumentationScope.FromString(scope_bytes)
    details = {
        "resource_schema_url": resource_schema_url,
        "resource_dropped_attributes_count": resource.dropped_attributes_count,
        "entity_refs": [MessageToDict(entity, preserving_proto_field_name=True) for entity in resource.entity_refs],
        "scope_schema_url": scope_schema_url,
        "scope_dropped_attributes_count": scope.dropped_attributes_count,
    }
    content = (
        _encode_json(to_python_attributes(resource.attributes)),
        scope.name or None,
        scope.version or None,
        _encode_json(to_python_attributes(scope.attributes)),
        _encode_json({name: value for name, value in details.items() if value}),
    )
    return build_resource_scope(*content)


def build_resource_scope(*content: Any) -> ResourceScope:
    """Return a row from `content`, its fields after `origin_id`. The id is a hash of them."""
    return ResourceScope(int.from_bytes(blake2b(orjson.dumps(content), digest_size=8).digest()), *content)


def _encode_json(value: object) -> str:
    return orjson.dumps(value, option=orjson.OPT_SORT_KEYS).decode()
