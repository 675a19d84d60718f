"""Parses CSV evidence, including the title rows, delimiters and padding that spreadsheets write."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from outcomegate.collector.evidence.fields import NUMBER_LIMITS, ColumnMapping, FieldColumns, check_record_count
from outcomegate.collector.evidence.tabular import (
    MAX_ROWS_ABOVE_HEADER,
    get_column_indexes,
    rank_header,
    reject_spreadsheet_artifacts,
)
from outcomegate.collector.evidence.validation import WHITESPACE, RowLocator, trim_column
from outcomegate.core.errors import UserError

# The column of each evidence field, and a mask of the rows that are not blank.
_ParsedRows = tuple[FieldColumns, pa.Array]

csv.field_size_limit(2**31 - 1)


@dataclass(frozen=True)
class Header:
    """The header row of a CSV file. `body_offset` is the byte at which the records start."""

    delimiter: str
    names: list[str]
    last_line: int
    body_offset: int


def find_header(content: bytes, column_mapping: ColumnMapping) -> Header:
    """Return the first row of `content` with an id field and another field, or else the first with an id field."""
    lines = list(islice(io.TextIOWrapper(io.BytesIO(content[: 2**20]), "utf-8", "ignore", newline=""), 10_000))
    candidates = []
    for delimiter in ",;\t|":
        rows = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        for row in islice(rows, MAX_ROWS_ABOVE_HEADER + 1):
            if (rank := rank_header(row, column_mapping)) is not None:
                body_offset = len("".join(lines[: rows.line_num]).encode())
                candidates.append(((rank, body_offset, -len(row)), Header(delimiter, row, rows.line_num, body_offset)))
    if not candidates:
        raise UserError(
            "line 1: the file is not JSON or XML, and has no CSV header with trial_id, trace_id or a call's id; "
            "if that column has another name, use --map trial_id=NAME"
        )
    return min(candidates, key=lambda candidate: candidate[0])[1]


def read_csv(content: bytes, header: Header, column_mapping: ColumnMapping) -> tuple[FieldColumns, int, RowLocator]:
    """Return the columns, record count and row locator of the non-blank rows below `header`."""
    body = content[header.body_offset :]
    column_indexes = get_column_indexes(header.names, column_mapping, f"line {header.last_line}")
    columns, is_nonblank = _parse_with_arrow(body, header, column_indexes) or _parse_with_csv_module(
        body, header, column_indexes
    )
    check_record_count(len(is_nonblank))
    nonblank_indexes = pc.indices_nonzero(is_nonblank)
    if len(nonblank_indexes) < len(is_nonblank):
        columns = {field: column.filter(is_nonblank) for field, column in columns.items()}

    def locate_row(index: int) -> str:
        line, _ = next(islice(_iterate_rows(body, header), nonblank_indexes[index].as_py(), None))
        return f"line {line}"

    reject_spreadsheet_artifacts(columns, len(nonblank_indexes), locate_row)
    return columns, len(nonblank_indexes), locate_row


def _parse_with_arrow(body: bytes, header: Header, column_indexes: dict[str, int]) -> _ParsedRows | None:
    """Fast path. Return None unless the quoting follows RFC 4180 and every row has the header's column count."""
    names = [str(index) for index in range(len(header.names))]
    value_pattern = rf'(?:"(?:[^"]|"")*"|[^"\r\n{header.delimiter}]*)'
    canonical_csv = rf"\A{value_pattern}(?:[\r\n{header.delimiter}]{value_pattern})*\z"
    if b'"' in body and not pc.match_substring_regex(pa.scalar(body, pa.binary()), canonical_csv).as_py():
        return None
    with suppress(pa.ArrowInvalid):
        columns: list[pa.ChunkedArray] = pyarrow.csv.read_csv(
            pa.BufferReader(b"\n" + body if body.startswith(b"\xef\xbb\xbf") else body),
            pyarrow.csv.ReadOptions(column_names=names, block_size=2**24),
            pyarrow.csv.ParseOptions(delimiter=header.delimiter, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ).columns
        if all(trim_column(column).null_count == len(column) for column in columns[_count_named_columns(header) :]):
            return {field: columns[index] for field, index in column_indexes.items()}, _find_nonblank_rows(columns)
    return None


def _parse_with_csv_module(body: bytes, header: Header, column_indexes: dict[str, int]) -> _ParsedRows:
    """Slow path, which accepts rows of unequal length and spaces around quotes."""
    _check_quotes(body.decode(), header)
    chunks: dict[str, list[pa.Array]] = {field: [] for field in column_indexes}
    is_nonblank: list[bool] = []
    rows = _iterate_rows(body, header)
    named_column_count, column_count = _count_named_columns(header), len(header.names)
    numeric_indexes = [
        index for field, index in column_indexes.items() if field in NUMBER_LIMITS and header.delimiter == ","
    ]
    while batch := list(islice(rows, 4096)):
        check_record_count(len(is_nonblank) + len(batch))
        for line, row in batch:
            is_shifted = len(row) > column_count and any(
                row[index].isdigit() and row[index + 1].isdigit() for index in numeric_indexes
            )
            if is_shifted or "".join(row[named_column_count:]).strip():
                raise UserError(
                    f"line {line}: the row has {len(row)} values but the header has {named_column_count} columns; "
                    f"a value that contains {header.delimiter!r} must be quoted"
                )
        is_nonblank += [bool("".join(row).strip(WHITESPACE)) for _, row in batch]
        for field, index in column_indexes.items():
            chunks[field].append(pa.array([row[index] if index < len(row) else None for _, row in batch], pa.string()))
    columns = {field: pa.chunked_array(arrays, pa.string()) for field, arrays in chunks.items()}
    return columns, pa.array(is_nonblank, pa.bool_())


def _check_quotes(text: str, header: Header) -> None:
    """Raise `UserError` for an unclosed quote, which would merge the following rows into one value."""
    separators = rf"\r\n{header.delimiter}"
    value_pattern = rf' *+(?:"(?:[^"]++|"")*+" *+|(?!")[^{separators}]*+)'
    valid_prefix = re.match(rf"(?:{value_pattern}(?:[{separators}]|\Z))*+", text)
    if valid_prefix and valid_prefix.end() < len(text):
        line = header.last_line + 1 + len(re.findall(r"\r\n?|\n", text[: valid_prefix.end()]))
        raise UserError(f"line {line}: a quoted value does not end with a closing quote")


def _iterate_rows(body: bytes, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield each row with its first line number. Empty lines are skipped, as Arrow skips them."""
    lines = io.TextIOWrapper(io.BytesIO(body), "utf-8", newline="")
    rows, previous_line = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True), 0
    for row in rows:
        if row:
            yield header.last_line + previous_line + 1, row
        previous_line = rows.line_num


def _count_named_columns(header: Header) -> int:
    return max(index for index, name in enumerate(header.names, 1) if name.strip())


def _find_nonblank_rows(columns: list[pa.ChunkedArray]) -> pa.ChunkedArray:
    is_nonblank = pc.is_valid(trim_column(columns[0]))
    other_masks = (pc.is_valid(trim_column(column)) for column in columns[1:])
    return is_nonblank if pc.all(is_nonblank).as_py() else reduce(pc.or_, other_masks, is_nonblank)
