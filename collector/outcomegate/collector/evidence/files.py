"""Detects an evidence file's format from its content and dispatches to the parser."""

import re
from collections.abc import Mapping
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from outcomegate.collector.evidence.csv_file import find_header, read_csv
from outcomegate.collector.evidence.fields import ColumnMapping, FieldColumns, check_file_size
from outcomegate.collector.evidence.json_file import read_json
from outcomegate.collector.evidence.junit_file import read_junit
from outcomegate.collector.evidence.numbers import cast_to_text
from outcomegate.collector.evidence.validation import Notation, RowLocator, trim_column, validate_columns
from outcomegate.core.errors import UserError
from outcomegate.core.text_files import decode_text, get_encoding

_ZIP_SIGNATURE = b"PK\x03\x04"
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_XML_START = rb"\s*<[?!a-zA-Z]"
_ENCODING_HINT = "name its encoding, as in --encoding cp1252, or save the file as UTF-8"


def read_evidence(
    content: bytes,
    column_mapping: ColumnMapping | None = None,
    defaults: Mapping[str, str] | None = None,
    notation: Notation | None = None,
    encoding: str | None = None,
    sheet_name: str | None = None,
) -> pa.Table:
    """Return the validated records in `content`, or raise a `UserError` with the line number.

    `defaults` fill empty fields. `encoding` applies to a file without a byte-order mark, and `sheet_name` to a
    workbook.
    """
    check_file_size(len(content))
    column_mapping, defaults, notation = column_mapping or ColumnMapping(), defaults or {}, notation or Notation()

    def build_table(columns: FieldColumns, record_count: int, locate_row: RowLocator) -> pa.Table:
        if record_count:
            column_mapping.check_mapped_columns(columns)
        return validate_columns(
            columns | _apply_defaults(columns, record_count, defaults), record_count, locate_row, notation
        )

    if content.startswith(_COMPOUND_FILE_SIGNATURE):
        raise UserError("this is an .xls or a password-protected workbook; save it as .xlsx without a password")
    if content.startswith(_ZIP_SIGNATURE):
        from outcomegate.collector.evidence.xlsx_file import read_xlsx

        return build_table(*read_xlsx(content, column_mapping, sheet_name))
    if get_encoding(content) != "utf-8":
        encoding = get_encoding(content)
    if not encoding and re.match(_XML_START, content):
        return read_junit(content, defaults, notation)
    content = decode_text(content, encoding, _ENCODING_HINT).encode(errors="replace")
    if re.match(_XML_START, content):
        return read_junit(content, defaults, notation, "utf-8")
    if re.match(rb"\s*(?:```|//)", content):
        raise UserError("line 1: the file starts with a code fence or a comment; delete it")
    if re.match(rb'\s*(?:\Z|\{|\[\s*(?:[]["{]|\Z))', content):
        return build_table(*read_json(content, column_mapping))
    header = find_header(content, column_mapping)
    notation = replace(notation, default_decimal="comma" if header.delimiter == ";" else "point")
    return build_table(*read_csv(content, header, column_mapping))


def _apply_defaults(columns: FieldColumns, record_count: int, defaults: Mapping[str, str]) -> FieldColumns:
    null_column = pa.chunked_array([pa.nulls(record_count)])
    return {
        field: pc.fill_null(trim_column(cast_to_text(columns.get(field, null_column))), value)
        for field, value in defaults.items()
    }
