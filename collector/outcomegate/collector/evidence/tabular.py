"""Header detection and spreadsheet artifact checks, shared by the CSV and workbook parsers."""

import re
from collections.abc import Sequence

import pyarrow.compute as pc

from outcomegate.collector.evidence.fields import ID_FIELDS, ColumnMapping, FieldColumns
from outcomegate.collector.evidence.validation import RowLocator
from outcomegate.core.errors import UserError

MAX_ROWS_ABOVE_HEADER = 100
MAX_COLUMNS = 1000


def rank_header(row: Sequence[str], column_mapping: ColumnMapping) -> int | None:
    """Return 0 if the row names an id field and another field, 1 if only an id field, and None if it is no header."""
    fields = {column_mapping.get_field(name) for name in row[:MAX_COLUMNS]} - {None}
    return int(len(fields) < 2) if fields & set(ID_FIELDS) else None


def get_column_indexes(names: Sequence[str], column_mapping: ColumnMapping, location: str) -> dict[str, int]:
    """Return the column index of each field that the header at `location` names."""
    if len(names) > MAX_COLUMNS:
        raise UserError(f"{location}: {len(names):,} columns exceed the limit of {MAX_COLUMNS:,}")
    fields = [column_mapping.resolve_field(name) for name in names]
    for field in filter(None, fields):
        if fields.count(field) > 1:
            raise UserError(f"{location}: two columns map to the field {field}")
    return {field: index for index, field in enumerate(fields) if field}


def reject_spreadsheet_artifacts(columns: FieldColumns, record_count: int, locate_row: RowLocator) -> None:
    """Raise `UserError` for an id that was rounded to scientific notation, or for a last row of totals."""
    for field in columns.keys() & set(ID_FIELDS) if record_count else ():
        ids = columns[field]
        if (row := pc.index(pc.match_substring_regex(ids, r"^ *\d[.,]\d+E\+\d\d *$"), True).as_py()) >= 0:
            raise UserError(
                f"{locate_row(row)}: {field} is {ids[row].as_py()!r}: a spreadsheet has rounded it as a number"
            )
        if re.fullmatch(r"(grand |sub)?totals?:?|sum:?", (ids[-1].as_py() or "").strip(), re.I):
            raise UserError(f"{locate_row(record_count - 1)}: this is a row of totals, not a record; delete it")
