"""Converts evidence records from Python objects (client, API or JSON file) to Arrow columns."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from types import NoneType
from typing import Any

import pyarrow as pa

from outcomegate.collector.evidence.fields import (
    ID_FIELDS,
    NUMBER_LIMITS,
    SCHEMA,
    ColumnMapping,
    FieldColumns,
    check_record_count,
)
from outcomegate.collector.evidence.numbers import cast_to_text, format_number
from outcomegate.collector.evidence.validation import Notation, RowLocator, validate_columns
from outcomegate.core.errors import UserError

_BATCH_SIZE = 4096


def build_evidence_table(records: Iterable[tuple[str, Any]], notation: Notation | None = None) -> pa.Table:
    """Return a validated table from `records`, which are pairs of a source location, such as "line 3", and a record."""
    locations: list[str] = []

    def iterate_records() -> Iterator[Any]:
        for location, record in records:
            locations.append(location)
            yield record

    return validate_columns(
        *records_to_columns(iterate_records(), ColumnMapping(), locations.__getitem__), locations.__getitem__, notation
    )


def validate_evidence_table(table: pa.Table) -> pa.Table:
    """Return `table`, which another process built, validated. A 0.1.0 client sends no `latest_observed_at`."""
    if table.schema not in (SCHEMA, SCHEMA.remove(SCHEMA.get_field_index("latest_observed_at"))):
        raise UserError("the table does not have the evidence schema; the client may be a different release")
    columns = dict(zip(table.column_names, table.columns, strict=True))
    return validate_columns(columns, len(table), lambda row: f"record {row + 1}")


def records_to_columns(
    records: Iterable[Any], column_mapping: ColumnMapping, locate_row: RowLocator
) -> tuple[FieldColumns, int]:
    """Return the column of each field in `records`, and the record count."""
    chunks: dict[str, list[pa.Array]] = defaultdict(list)
    column_lengths: dict[str, int] = defaultdict(int)
    record_count, remaining = 0, iter(records)
    while batch := list(islice(remaining, _BATCH_SIZE)):
        check_record_count(record_count + len(batch))
        try:
            columns = _convert_batch(batch, column_mapping)
        except _InvalidRecordError as error:
            raise UserError(f"{locate_row(record_count + error.row)}: {error}") from None
        for field, column in columns.items():
            chunks[field] += [pa.nulls(record_count - column_lengths[field]), column]
            column_lengths[field] = record_count + len(batch)
        record_count += len(batch)
    return {
        field: _concatenate_chunks([*arrays, pa.nulls(record_count - column_lengths[field])])
        for field, arrays in chunks.items()
    }, record_count


class _InvalidRecordError(Exception):
    def __init__(self, row: int, reason: str) -> None:
        super().__init__(reason)
        self.row = row


def _convert_batch(batch: list[Any], column_mapping: ColumnMapping) -> dict[str, pa.Array]:
    if set(map(type, batch)) != {dict}:
        for row, record in enumerate(batch):
            if not isinstance(record, Mapping):
                raise _InvalidRecordError(row, "a record must be an object")
    keys_by_field = defaultdict(list)
    for key in set(chain.from_iterable(batch)):
        if field := column_mapping.resolve_field(str(key)):
            keys_by_field[field].append(key)
    return {field: _build_column(field, _extract_values(batch, field, keys)) for field, keys in keys_by_field.items()}


def _extract_values(batch: list[Any], field: str, keys: list[Any]) -> list[Any]:
    if len(keys) > 1:
        aliases = set(keys)
        values_per_record = [[record[key] for key in record if key in aliases] for record in batch]
        for row, values in enumerate(values_per_record):
            if len(values) > 1:
                raise _InvalidRecordError(row, f"{field} is specified twice")
        return _extract_values([{field: values[0]} if values else {} for values in values_per_record], field, [field])
    [key] = keys
    values = [record.get(key) for record in batch]
    if field == "status" and None in values:  # A null status means `unavailable`; a missing one is an error.
        return ["" if value is None and key in record else value for value, record in zip(values, batch, strict=True)]
    return values


def _build_column(field: str, values: list[Any]) -> pa.Array:
    types = set(map(type, values)) - {NoneType}
    with suppress(UnicodeEncodeError, OverflowError, pa.ArrowInvalid):
        if field in NUMBER_LIMITS and types <= {int, float}:
            return pa.array(values, pa.float64())
        if types <= {str}:
            return pa.array(values, pa.string())
    texts = []
    for row, value in enumerate(values):
        try:
            texts.append(_format_value(field, value))
        except (ValueError, TypeError, RecursionError) as error:
            raise _InvalidRecordError(row, f"{field} cannot be read: {error}") from None
    return pa.array(texts, pa.string())


def _format_value(field: str, value: Any) -> str | None:
    if value is None:
        return None
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, Mapping | list | tuple):
        if field != "detail":
            raise ValueError("it must be one value, not a list or an object")
        value = json.dumps(value, ensure_ascii=False, default=str)
    elif isinstance(value, float) and field in NUMBER_LIMITS:
        if math.isnan(value):
            raise ValueError("it must be a number or null, not NaN")
        return format_number(value)
    elif isinstance(value, float):
        if math.isnan(value):  # A data frame represents an empty value as NaN.
            return ""
        if field in (*ID_FIELDS, "task_id"):
            if not (value.is_integer() and abs(value) < 2**53):
                raise ValueError("as a number it may have lost digits, so write it in quotes")
            value = int(value)
    return str(value).encode(errors="replace").decode()


def _concatenate_chunks(arrays: list[pa.Array]) -> pa.ChunkedArray:
    column_type = pa.string() if any(array.type == pa.string() for array in arrays) else pa.float64()
    chunks = [
        cast_to_text(array) if column_type == pa.string() else array.cast(column_type) for array in arrays if len(array)
    ]
    return pa.chunked_array(chunks, column_type).combine_chunks()
