"""Renders a query result as a text table, CSV, JSON or Parquet."""

import io
from collections.abc import Iterator
from itertools import count
from typing import Literal

import pyarrow as pa

from outcomegate.analyzer.queries.value_formatting import format_column, serialize_json, to_python_values
from outcomegate.core.text_tables import format_columns

RowFormat = Literal["table", "csv", "json", "parquet"]

_FORMULA_START = r"^[ \n]*[-=+@\t\r]"
_BATCH_SIZE = 8192


def render_rows(table: pa.Table, row_format: RowFormat) -> bytes:
    """Return `table` in `row_format`."""
    return b"".join(render_row_chunks(table, row_format))


def render_row_chunks(table: pa.Table, row_format: RowFormat) -> Iterator[bytes]:
    """Return `table` in `row_format` as chunks. CSV and JSON are rendered lazily, `_BATCH_SIZE` rows at a time."""
    renderers = {"table": _render_text_table, "csv": _render_csv, "json": _render_json, "parquet": _render_parquet}
    return renderers[row_format](table)


def _render_text_table(table: pa.Table) -> Iterator[bytes]:
    columns = [[name] for name in table.column_names]
    for batch in _split_into_batches(table):
        for values, column in zip(columns, batch, strict=True):
            values += format_column(column).fill_null("null").to_pylist()
    yield (format_columns(columns) + "\n").encode()


def _render_parquet(table: pa.Table) -> Iterator[bytes]:
    import pyarrow.parquet

    buffer = io.BytesIO()
    pyarrow.parquet.write_table(table, buffer, compression="zstd")
    yield buffer.getvalue()


def _render_csv(table: pa.Table) -> Iterator[bytes]:
    yield _render_csv_lines([pa.array([name]) for name in table.column_names])
    yield from map(_render_csv_lines, _split_into_batches(table))


def _render_json(table: pa.Table) -> Iterator[bytes]:
    names = _deduplicate_names(table.column_names)
    yield b"["
    for index, batch in enumerate(_split_into_batches(table)):
        rows = zip(*map(to_python_values, batch), strict=True)
        yield b"," * bool(index) + serialize_json([dict(zip(names, row, strict=True)) for row in rows])[1:-1]
    yield b"]\n"


def _split_into_batches(table: pa.Table) -> Iterator[list[pa.Array]]:
    for offset in range(0, len(table), _BATCH_SIZE):
        yield [pa.concat_arrays(column.chunks) for column in table.slice(offset, _BATCH_SIZE).columns]


def _render_csv_lines(columns: list[pa.Array]) -> bytes:
    """Return the rows of `columns` as CSV lines. Arrow's CSV writer is not used, because it quotes every string.

    A value that a spreadsheet would evaluate as a formula is prefixed with an apostrophe.
    """
    import pyarrow.compute as pc

    # In a single column, an unquoted empty value would be a blank line, which readers skip.
    quoting_pattern = '[",\r\n]|^$' if len(columns) == 1 else '[",\r\n]'
    fields = []
    for column in columns:
        texts = format_column(column).fill_null("")
        if not _is_numeric(column.type):
            texts = pc.replace_substring_regex(texts, _FORMULA_START, r"'\0")
        if pc.any(is_quoted := pc.match_substring_regex(texts, quoting_pattern)).as_py():
            quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
            texts = pc.if_else(is_quoted, quoted, texts)
        fields.append(texts)
    return "\r\n".join([*pc.binary_join_element_wise(*fields, ",").to_pylist(), ""]).encode()


def _is_numeric(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type))


def _deduplicate_names(names: list[str]) -> list[str]:
    """Return `names` with a numeric suffix on each duplicate, because the keys of a JSON object must be unique."""
    unique_names: dict[str, None] = {}
    for name in names:
        candidates = (f"{name}_{number}" for number in count(1))
        unused = (candidate for candidate in candidates if candidate not in unique_names and candidate not in names)
        unique_names[next(unused) if name in unique_names else name] = None
    return list(unique_names)
