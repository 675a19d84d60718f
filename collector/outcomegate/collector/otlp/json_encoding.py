"""Converts OTLP/JSON to protobuf, so that both encodings share one decoder.

It also accepts unambiguous deviations from the specification that occur in real files: base64 ids, enum names,
snake_case keys and the field names of older OTLP releases.
"""

import json
import re
from base64 import b64decode
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from google.protobuf.descriptor import Descriptor, FieldDescriptor

from outcomegate.collector.otlp.json_columns import ID_FIELDS, MIN_COLUMNAR_BYTES, convert_canonical_json
from outcomegate.collector.otlp.signals import SIGNALS, Signal, check_repaired_size
from outcomegate.core.errors import UserError

Converter = Callable[[Any], Any]

_LEGACY_KEYS = {
    "resource_spans": ["batches"],
    "scope_spans": ["instrumentationLibrarySpans"],
    "scope_logs": ["instrumentationLibraryLogs"],
    "scope_metrics": ["instrumentationLibraryMetrics"],
    "scope": ["instrumentationLibrary"],
}
_INVALID_ID = b"?"
_SURROGATE = re.compile("[\ud800-\udfff]")


def convert_json_request(signal: Signal, body: bytes) -> bytes:
    """Return the JSON `body` as a serialized protobuf request of `signal`."""
    if len(body) > MIN_COLUMNAR_BYTES and (request := convert_canonical_json(signal, body)):
        return request
    with _translate_json_errors(signal):
        document = json.loads(body.decode(json.detect_encoding(body), "replace"))
    request = convert_json_document(signal, document)
    check_repaired_size(request)
    return request


def convert_json_document(signal: Signal, document: Any) -> bytes:
    """Return the parsed JSON `document` as a serialized protobuf request of `signal`."""
    with _translate_json_errors(signal):
        return signal.request_class(**_convert_message(signal.request_class.DESCRIPTOR, document)).SerializeToString()


def detect_signals(document: dict[str, Any]) -> list[Signal]:
    """Return the signals whose top-level key is in `document`."""
    return [
        signal for signal in SIGNALS.values() if document.keys() & _build_converters(signal.request_class.DESCRIPTOR)
    ]


@contextmanager
def _translate_json_errors(signal: Signal) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise UserError(f"not a valid OTLP {signal.name} request in JSON: {str(error)[:300]}") from None


def _convert_message(descriptor: Any, document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        raise TypeError(f"{descriptor.name} must be an object")
    converters, fields = _build_converters(descriptor), {}
    for key, value in document.items():
        if value is not None and key in converters:
            name, convert = converters[key]
            try:
                fields[name] = convert(value)
            except (ValueError, TypeError) as error:
                raise ValueError(f"{key}: {error}") from None
    return fields


@cache
def _build_converters(descriptor: Descriptor) -> dict[str, tuple[str, Converter]]:
    return {
        key: (
            field.name,
            _build_list_converter(_build_converter(field)) if field.is_repeated else _build_converter(field),
        )
        for field in descriptor.fields
        for key in (field.json_name, field.name, *_LEGACY_KEYS.get(field.name, []))
    }


def _build_converter(field: FieldDescriptor) -> Converter:
    if message_type := field.message_type:
        return lambda value: _convert_message(message_type, value)
    if enum_type := field.enum_type:
        numbers = {value.name: value.number for value in enum_type.values}
        return lambda value: _convert_integer(numbers.get(value, value))
    if field.name in ID_FIELDS:
        return _decode_id
    scalars: dict[int, Converter] = {
        FieldDescriptor.TYPE_STRING: _convert_string,
        FieldDescriptor.TYPE_BYTES: _decode_base64,
        FieldDescriptor.TYPE_BOOL: _convert_boolean,
        FieldDescriptor.TYPE_DOUBLE: float,
    }
    return scalars.get(field.type, _convert_integer)


def _build_list_converter(convert: Converter) -> Converter:
    def convert_list(values: Any) -> list[Any]:
        if not isinstance(values, list):
            raise TypeError("must be an array")
        return [convert(value) for value in values]

    return convert_list


def _convert_string(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError("must be a string")
    return value if value.isascii() else _SURROGATE.sub("\ufffd", value)


def _convert_boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise TypeError("must be true or false")
    return value


def _convert_integer(value: Any) -> int:
    if isinstance(value, float) and not value.is_integer():
        raise ValueError(f"{value} is not a whole number")
    return int(value)


def _decode_base64(value: Any) -> bytes:
    return b64decode(_convert_string(value).replace("-", "+").replace("_", "/") + "==")


def _decode_id(value: Any) -> bytes:
    """Return the id's bytes. An invalid id gets an invalid length, so that only its span is rejected."""
    try:
        return _decode_base64(value) if value.endswith("=") else bytes.fromhex(value)
    except ValueError, AttributeError:
        return _INVALID_ID
