"""Encodes OTLP values as JSON. Bytes become base64 and non-finite numbers their names, as OpenTelemetry specifies."""

import math
from base64 import b64encode
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue, KeyValueList

from outcomegate.collector.otlp.string_arrays import (
    concatenate_strings,
    escape_strings,
    get_scalar,
    join_slices,
    quote_strings,
    quote_unescaped_strings,
)
from outcomegate.collector.otlp.wire import Columns, get_struct_columns, to_arrow


def to_python_attributes(attributes: Iterable[KeyValue]) -> dict[str, Any]:
    """Return `attributes` as a JSON-serializable dict."""
    return {attribute.key: to_python_value(attribute.value) for attribute in attributes}


def to_python_value(value: AnyValue) -> Any:
    """Return `value` as a JSON-serializable Python value, or None if it is unset."""
    match value.WhichOneof("value"):
        case "array_value":
            return [to_python_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return to_python_attributes(value.kvlist_value.values)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
        case "double_value":
            return to_json_number(value.double_value)
        case "string_value" | "int_value" | "bool_value" as field:
            return getattr(value, field)
    return None


def to_json_number(number: float) -> float | str:
    """Return `number` if it is finite, and otherwise "NaN", "Infinity" or "-Infinity"."""
    if math.isfinite(number):
        return number
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"


def encode_attributes_json(attribute_lists: pa.ListArray) -> pa.Array:
    """Return a JSON object for each list of serialized key-value pairs. A duplicate key keeps its last value."""
    pairs = attribute_lists.flatten().dictionary_encode()
    if not len(pairs):
        return pa.repeat(get_scalar("{}"), len(attribute_lists))
    distinct_pairs = to_arrow(KeyValue.DESCRIPTOR, pairs.dictionary)
    keys, value = distinct_pairs["key"].dictionary_encode(), get_struct_columns(distinct_pairs["value"])
    strings, needs_escaping = quote_unescaped_strings(value["string_value"])
    members = concatenate_strings(
        concatenate_strings(",", quote_strings(keys.dictionary), ":").take(keys.indices),
        pc.coalesce(strings, *_encode_non_string_values(value), get_scalar("null")),
    )
    fragments = pa.concat_arrays(
        [members, escape_strings(value["string_value"].filter(needs_escaping)), _OBJECT_TERMINATORS]
    )

    pair_indexes, pair_counts = _deduplicate_keys(attribute_lists, pairs.indices.to_numpy(), keys)
    is_escaped, list_ends = needs_escaping.to_numpy(zero_copy_only=False), pair_counts.cumsum()
    escaped_positions = np.flatnonzero(is_escaped[pair_indexes])
    # Insert each escaped string after its key, and a terminator after each list.
    escaped_indexes = len(members) - 1 + is_escaped.cumsum()[pair_indexes[escaped_positions]]
    terminator_indexes = len(fragments) - 1 - (pair_counts > 0)
    fragment_indexes = np.insert(
        pair_indexes,
        np.concatenate((escaped_positions + 1, list_ends)),
        np.concatenate((escaped_indexes, terminator_indexes)),
    )
    bounds = np.concatenate(([0], np.flatnonzero(fragment_indexes >= len(fragments) - len(_OBJECT_TERMINATORS)) + 1))
    return join_slices(fragments.take(fragment_indexes), bounds, "{")


def encode_values_json(values: pa.StructArray) -> pa.Array:
    """Return JSON text for each `AnyValue` in `values`, and null for an unset one."""
    value = get_struct_columns(values)
    return pc.coalesce(quote_strings(value["string_value"]), *_encode_non_string_values(value))


def _deduplicate_keys(
    lists: pa.ListArray, pair_indexes: np.ndarray, keys: pa.DictionaryArray
) -> tuple[np.ndarray, np.ndarray]:
    """Return `pair_indexes` with only the last pair of each key in each list, and the pair count of each list."""
    list_indexes = pc.list_parent_indices(lists).to_numpy()
    list_key_ids = list_indexes * len(keys.dictionary) + keys.indices.to_numpy()[pair_indexes]
    sorted_ids = np.sort(list_key_ids)
    if (sorted_ids[1:] == sorted_ids[:-1]).any():
        last_positions = np.sort(len(list_key_ids) - 1 - np.unique(list_key_ids[::-1], return_index=True)[1])
        pair_indexes, list_indexes = pair_indexes[last_positions], list_indexes[last_positions]
    return pair_indexes, np.bincount(list_indexes, minlength=len(lists))


def _encode_non_string_values(value: Columns) -> list[pa.Array]:
    return [encode(value[kind]) for kind, encode in _JSON_ENCODERS.items() if value[kind].null_count < len(value[kind])]


def _encode_with_python(convert: Callable[[Any], Any], values: pa.Array) -> pa.Array:
    texts = pa.array([orjson.dumps(convert(value)) for value in values.drop_null().to_pylist()], pa.binary())
    return pc.replace_with_mask(pa.nulls(len(values), pa.string()), values.is_valid(), texts.view(pa.string()))


_OBJECT_TERMINATORS = pa.array(["}", "{}"], pa.string())
_JSON_ENCODERS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "int_value": lambda values: values.cast(pa.string()),
    "bool_value": lambda values: values.cast(pa.string()),
    "double_value": partial(_encode_with_python, to_json_number),
    "bytes_value": partial(_encode_with_python, lambda raw: b64encode(raw).decode()),
    "array_value": partial(
        _encode_with_python, lambda raw: [to_python_value(item) for item in ArrayValue.FromString(raw).values]
    ),
    "kvlist_value": partial(_encode_with_python, lambda raw: to_python_attributes(KeyValueList.FromString(raw).values)),
}
