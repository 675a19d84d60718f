"""Converts the values of an Arrow column to Python values, JSON or text."""

from base64 import b64encode
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal
from typing import Any

import orjson
import pyarrow as pa

_TIMESTAMP_TYPES = (pa.timestamp("us"), pa.timestamp("us", "UTC"))


def format_column(column: pa.Array) -> pa.Array:
    """Return the JSON representation of each value of `column`, without quotes. Common types are vectorized."""
    import pyarrow.compute as pc

    if isinstance(column.type, pa.JsonType):
        return pc.utf8_trim(column.storage, '"')
    if column.type in (pa.string(), pa.bool_()) or pa.types.is_integer(column.type):
        return column.cast(pa.string())
    if column.type in _TIMESTAMP_TYPES:
        texts = column.cast(_TIMESTAMP_TYPES[0]).cast(pa.string())
        if pc.all(pc.match_like(texts, "____-__-__ %")).as_py():
            texts = pc.replace_substring(pc.binary_replace_slice(texts, 10, 11, "T"), ".000000", "")
            return pc.binary_join_element_wise(texts, "Z", "")
    return pa.array(map(_format_value, to_python_values(column)), pa.string())


def to_python_values(column: pa.Array) -> list[Any]:
    """Return the values of `column` as Python objects that `serialize_json` accepts."""
    if isinstance(column.type, pa.JsonType):
        return [text and orjson.Fragment(text) for text in column.to_pylist()]
    try:
        return list(column.to_pylist())
    except OverflowError, ValueError:  # A timestamp that `datetime` cannot represent: infinite, or with nanoseconds.
        return list(map(_to_python_value_or_text, column))


def _to_python_value_or_text(value: pa.Scalar) -> Any:
    with suppress(OverflowError, ValueError):
        return value.as_py()
    return pa.array([value]).to_string(skip_new_lines=True)[1:-1]


def serialize_json(value: Any) -> bytes:
    """Return `value` as JSON. Naive datetimes are UTC, bytes are base64, and intervals are seconds."""
    return orjson.dumps(value, default=_to_json_compatible, option=orjson.OPT_NAIVE_UTC | orjson.OPT_UTC_Z)


def _to_json_compatible(value: Any) -> Any:
    match value:
        case Decimal():
            return orjson.Fragment(f"{value:f}")
        case bytes():
            return b64encode(value).decode()
        case pa.MonthDayNano():
            return (
                timedelta(days=30 * value.months + value.days) + timedelta(microseconds=value.nanoseconds // 1000)
            ).total_seconds()
    return str(value)


def _format_value(value: Any) -> str | None:
    if value is None:
        return None
    return str(value) if isinstance(value, str | float) else serialize_json(value).decode().strip('"')
