"""Parses JSON evidence: JSON Lines, an array of objects, or concatenated objects."""

import io
import json
import re
from collections.abc import Iterator
from itertools import filterfalse, islice
from typing import Any

import orjson
import pyarrow as pa
import pyarrow.json

from outcomegate.collector.evidence.fields import MAX_RECORDS, NUMBER_LIMITS, ColumnMapping, FieldColumns
from outcomegate.collector.evidence.records import records_to_columns
from outcomegate.collector.evidence.validation import RowLocator
from outcomegate.core.errors import UserError
from outcomegate.semconv.evidence import FIELDS

_RECORD_SEPARATOR = re.compile(r"[\s\ufeff\[\],]*")
_NULL_VALUE = re.compile(rb"null\s*[,}]")
_ARROW_TYPES = {str: pa.string(), bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_SAMPLE_BYTES = 2**16
_MAX_KEYS = 50


def read_json(content: bytes, column_mapping: ColumnMapping) -> tuple[FieldColumns, int, RowLocator]:
    """Return the columns, record count and row locator of the records in `content`."""
    is_array = re.match(rb"\s*\[", content) is not None

    def locate_row(row: int) -> str:
        line, _ = next(islice(_iterate_records(content), row, None), (1, None))
        return f"line {line} (record {row + 1})" if is_array else f"line {line}"

    if not is_array and (parsed := _parse_with_arrow(content, column_mapping)):
        return *parsed, locate_row
    try:
        records = (
            orjson.loads(content) if is_array else map(orjson.loads, filterfalse(bytes.isspace, io.BytesIO(content)))
        )
        return *records_to_columns(records, column_mapping, locate_row), locate_row
    except orjson.JSONDecodeError:
        return *records_to_columns(
            (record for _, record in _iterate_records(content)), column_mapping, locate_row
        ), locate_row


def _parse_with_arrow(content: bytes, column_mapping: ColumnMapping) -> tuple[FieldColumns, int] | None:
    """Fast path. Return None unless the records are flat and each key keeps its type from the first lines."""
    types = {field: pa.float64() if field in NUMBER_LIMITS else pa.string() for field in FIELDS}
    try:
        for line in filterfalse(bytes.isspace, content[:_SAMPLE_BYTES].splitlines(keepends=True)[:-1]):
            for key, value in dict.items(orjson.loads(line)):
                if value is not None and types.get(key) != pa.float64():
                    types[key] = _ARROW_TYPES[type(value)]
        if len(types) > _MAX_KEYS or content.count(b"{") > MAX_RECORDS:
            return None
        parse_options = pyarrow.json.ParseOptions(pa.schema(types), unexpected_field_behavior="error")
        table = pyarrow.json.read_json(pa.BufferReader(content), parse_options=parse_options)
        table.validate(full=True)
    except ValueError, TypeError, KeyError, pa.ArrowException:
        return None
    columns: FieldColumns = {}
    for key, column in zip(table.column_names, table.columns, strict=True):
        # A null status means `unavailable` and a missing one is an error, but Arrow reads both as null.
        if column.null_count and column_mapping.get_field(key) == "status" and _NULL_VALUE.search(content):
            return None
        if column.null_count < len(column) and (field := column_mapping.resolve_field(key)):
            if field in columns or (column.type == pa.float64() and field not in NUMBER_LIMITS):
                return None
            columns[field] = column if column.type == pa.float64() else column.cast(pa.string())
    return columns, len(table)


def _iterate_records(content: bytes) -> Iterator[tuple[int, Any]]:
    """Slow path for any layout. Yield each record with its first line number."""
    text = io.TextIOWrapper(io.BytesIO(content), "utf-8").read()
    decoder = json.JSONDecoder()
    line, start, end, depth = 1, 0, 0, 0
    while separator := _RECORD_SEPARATOR.match(text, end):
        depth += separator[0].count("[") - separator[0].count("]")
        line, start = line + text.count("\n", start, separator.end()), separator.end()
        if start == len(text):
            break
        try:
            record, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            record_location = f" (in the record that starts on line {line})" if error.lineno != line else ""
            raise UserError(f"line {error.lineno}: not valid JSON{record_location}: {error.msg}") from None
        except ValueError, RecursionError:
            raise UserError(f"line {line}: the record is nested too deeply, or has too long a number") from None
        yield line, record
    if depth:
        raise UserError(f"line {line}: not valid JSON: unbalanced array brackets; the file may be truncated")
