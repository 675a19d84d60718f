"""Hypothesis strategies for OTLP requests, and reference conversions that use only the protobuf library."""

import json
import math
from base64 import b64decode, b64encode

from google.protobuf.json_format import MessageToDict
from hypothesis import strategies as st

from outcomegate.collector.otlp.signals import LOGS, TRACES

texts = st.text(max_size=6) | st.sampled_from(['"', "\\", "\x00\x1f\n", "é😀\u2028", "a"])
keys = st.sampled_from(["a", "b.c", "", 'q"\n'])
times = st.integers(0, 2**64 - 1)
counts = st.integers(0, 2**32 - 1)


def _build_oneof_strategy(**fields):
    return st.one_of(strategy.map(lambda value, name=name: {name: value}) for name, strategy in fields.items())


def _build_attributes_strategy(values):
    return st.lists(st.fixed_dictionaries({"key": keys}, optional={"value": values}), max_size=4)


def _build_nested_strategy(values):
    items = st.fixed_dictionaries({"values": st.lists(values, max_size=3)})
    return _build_oneof_strategy(
        array_value=items, kvlist_value=st.fixed_dictionaries({"values": _build_attributes_strategy(values)})
    )


_scalars = st.just({}) | _build_oneof_strategy(
    string_value=texts,
    int_value=st.integers(-(2**63), 2**63 - 1),
    bool_value=st.booleans(),
    double_value=st.floats(allow_nan=False, allow_infinity=False),
)
common_values = _scalars | _build_nested_strategy(_scalars)
_doubles = st.floats(allow_nan=False) | st.just(math.nan)  # JSON cannot represent a NaN's sign or payload bits.
any_values = st.recursive(
    _scalars | _build_oneof_strategy(bytes_value=st.binary(max_size=4), double_value=_doubles),
    _build_nested_strategy,
    max_leaves=5,
)


def _build_id_strategy(length):
    return st.binary(min_size=length, max_size=length) | st.sampled_from([b"\x01" * length] * 3 + [b"", b"\x01"])


def _build_request_strategy(signal, values, item):
    scope_group = st.fixed_dictionaries(
        {signal.items_field: st.lists(item, max_size=3)},
        optional={"scope": st.fixed_dictionaries({"name": texts, "attributes": _build_attributes_strategy(values)})},
    )
    kind = "spans" if signal is TRACES else "logs"
    resource_group = st.fixed_dictionaries(
        {f"scope_{kind}": st.lists(scope_group, max_size=2)},
        optional={"resource": st.fixed_dictionaries({"attributes": _build_attributes_strategy(values)})},
    )
    return st.lists(resource_group, min_size=1, max_size=2).map(
        lambda resource_groups: signal.request_class(**{f"resource_{kind}": resource_groups})
    )


def trace_requests(values):
    """Return a strategy for trace requests whose attribute values come from the strategy `values`."""
    ids = {"trace_id": _build_id_strategy(16), "span_id": _build_id_strategy(8)}
    event = st.fixed_dictionaries(
        {"name": texts, "time_unix_nano": times, "attributes": _build_attributes_strategy(values)}
    )
    optional_fields = {
        "parent_span_id": _build_id_strategy(8),
        "name": texts,
        "kind": st.integers(0, 5),
        "flags": counts,
        "start_time_unix_nano": times,
        "attributes": _build_attributes_strategy(values),
        "events": st.lists(event, max_size=2),
        "links": st.lists(st.fixed_dictionaries(ids), max_size=2),
        "status": st.fixed_dictionaries({"code": st.integers(0, 2), "message": texts}),
    }
    return _build_request_strategy(TRACES, values, st.fixed_dictionaries(ids, optional=optional_fields))


def log_requests(values):
    """Return a strategy for log requests whose bodies and attribute values come from the strategy `values`."""
    fields = {
        "trace_id": _build_id_strategy(16),
        "time_unix_nano": times,
        "body": values,
        "attributes": _build_attributes_strategy(values),
    }
    return _build_request_strategy(LOGS, values, st.fixed_dictionaries({}, optional=fields))


def encode_otlp_json(request):
    """Return `request` as OTLP/JSON: the protobuf JSON mapping, with hex ids and numeric enums."""

    def encode_ids_as_hex(fields):
        ids = fields.keys() & {"traceId", "spanId", "parentSpanId"}
        return fields | {name: b64decode(fields[name]).hex() for name in ids}

    protobuf_json = json.dumps(MessageToDict(request, use_integers_for_enums=True))
    return json.dumps(json.loads(protobuf_json, object_hook=encode_ids_as_hex), separators=(",", ":")).encode()


def convert_attributes(attributes):
    """Return the dict that the stored JSON of the `KeyValue` list `attributes` must equal."""
    return {pair.key: convert_value(pair.value) for pair in attributes}


def convert_value(value):
    """Return the Python value that the stored JSON of the `AnyValue` `value` must equal."""
    field_name = value.WhichOneof("value")
    content = field_name and getattr(value, field_name)
    match field_name:
        case "array_value":
            return [convert_value(item) for item in content.values]
        case "kvlist_value":
            return convert_attributes(content.values)
        case "bytes_value":
            return b64encode(content).decode()
        case "double_value" if not math.isfinite(content):
            return json.dumps(content)
        case "string_value_strindex":
            return None
    return content
