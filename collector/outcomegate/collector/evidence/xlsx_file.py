"""Parses evidence from one sheet of an `.xlsx` workbook."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from itertools import islice
from typing import Any

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from outcomegate.collector.evidence.fields import ID_FIELDS, NUMBER_LIMITS, ColumnMapping, FieldColumns, check_file_size
from outcomegate.collector.evidence.records import records_to_columns
from outcomegate.collector.evidence.tabular import (
    MAX_ROWS_ABOVE_HEADER,
    get_column_indexes,
    rank_header,
    reject_spreadsheet_artifacts,
)
from outcomegate.collector.evidence.validation import WHITESPACE, RowLocator
from outcomegate.core.errors import UserError

_SIGNIFICANT_DIGITS = 15  # The precision of a spreadsheet's numbers.
_ZERO_PADDING_FORMAT = re.compile(rb'formatCode="[^".\[]*00')


@dataclass(frozen=True)
class _Table:
    sheet: CalamineSheet
    header: list[str]
    header_row_number: int

    def format_location(self, row_number: int) -> str:
        return f"sheet {self.sheet.name!r}, row {row_number}"


def read_xlsx(
    content: bytes, column_mapping: ColumnMapping, sheet_name: str | None
) -> tuple[FieldColumns, int, RowLocator]:
    """Return the columns, record count and row locator of `sheet_name`, or of the one visible sheet with a header."""
    try:
        has_zero_padding = _inspect_archive(content)
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
            table = _select_table(workbook, column_mapping, sheet_name)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, CalamineError) as error:
        raise UserError(f"cannot read the workbook: {error}") from None
    indexes = get_column_indexes(table.header, column_mapping, table.format_location(table.header_row_number))
    row_numbers: list[int] = []

    def locate_record(index: int) -> str:
        return table.format_location(row_numbers[index])

    def iterate_records() -> Iterator[dict[str, Any]]:
        for row_number, row in islice(_iterate_rows(table.sheet), table.header_row_number, None):
            if any(not isinstance(cell, str) or cell.strip(WHITESPACE) for cell in row):
                row_numbers.append(row_number)
                try:
                    yield {field: _convert_cell(field, row[i], has_zero_padding) for field, i in indexes.items()}
                except ValueError as error:
                    raise UserError(f"{locate_record(-1)}: {error}") from None

    columns, record_count = records_to_columns(iterate_records(), ColumnMapping(), locate_record)
    reject_spreadsheet_artifacts(columns, record_count, locate_record)
    return columns, record_count, locate_record


def _inspect_archive(content: bytes) -> bool:
    """Check the type and the uncompressed size, and return whether a number format adds leading zeros."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        check_file_size(sum(member.file_size for member in archive.infolist()))
        names = archive.namelist()
        if "xl/workbook.xml" not in names:
            raise UserError("this archive is not an .xlsx workbook; save the sheet as .xlsx or CSV")
        return "xl/styles.xml" in names and bool(_ZERO_PADDING_FORMAT.search(archive.read("xl/styles.xml")))


def _select_table(workbook: CalamineWorkbook, column_mapping: ColumnMapping, sheet_name: str | None) -> _Table:
    worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    all_names = [sheet.name for sheet in worksheets]
    if sheet_name is None:
        names = [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    elif not (names := [name for name in all_names if name.casefold() == sheet_name.casefold()]):
        raise UserError(f"there is no sheet {sheet_name!r}; the workbook has {_format_names(all_names)}")
    sheets = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in names)
    tables = [table for sheet in sheets if (table := _find_table(sheet, column_mapping))]
    if not tables:
        raise UserError(
            f"there is no header with trial_id, trace_id or a call's id in sheet {_format_names(names)}; "
            "if that column has another name, use --map trial_id=NAME"
        )
    if len(tables) > 1:
        candidates = _format_names([table.sheet.name for table in tables])
        raise UserError(f"the sheets {candidates} each have an evidence header; name one with --sheet")
    if sheet_name is None:
        column_mapping.ignored_sheets += [name for name in all_names if name != tables[0].sheet.name]
    return tables[0]


def _find_table(sheet: CalamineSheet, column_mapping: ColumnMapping) -> _Table | None:
    candidates = []
    for row_number, row in islice(_iterate_rows(sheet), MAX_ROWS_ABOVE_HEADER + 1):
        names = [str(_convert_cell("", cell, has_zero_padding=False)) for cell in row]
        if (rank := rank_header(names, column_mapping)) is not None:
            candidates.append((rank, _Table(sheet, names, row_number)))
    return min(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _iterate_rows(sheet: CalamineSheet) -> Iterator[tuple[int, list[Any]]]:
    return enumerate(sheet.iter_rows(preserve_errors=True), 1)


def _convert_cell(field: str, cell: Any, has_zero_padding: bool) -> Any:
    """Return the cell as text, except for a number in a numeric field."""
    if isinstance(cell, str):
        return cell or (None if field in NUMBER_LIMITS else "")
    if isinstance(cell, bool):
        return str(cell).upper()
    if isinstance(cell, CellError):
        return cell.value
    if field in (*ID_FIELDS, "task_id"):
        return _format_id(field, cell, has_zero_padding)
    if isinstance(cell, datetime):
        # A cell does not record the precision of its input, so trailing zeros do not count as precision.
        return cell.isoformat(" ", "milliseconds" if cell.microsecond else "seconds" if cell.second else "minutes")
    if isinstance(cell, date | time | timedelta):
        return str(cell)
    text = f"{cell:.{_SIGNIFICANT_DIGITS}g}"
    return float(text) if field in NUMBER_LIMITS else text


def _format_id(field: str, cell: Any, has_zero_padding: bool) -> str:
    if not isinstance(cell, int | float):
        cause = f"the date or time {cell}, so its original text is lost"
    elif not (float(cell).is_integer() and abs(cell) < 10**_SIGNIFICANT_DIGITS):
        cause = f"the number {cell}, which may have lost digits"
    elif has_zero_padding:
        cause = f"the number {cell:.0f}, which a number format of this workbook may show with leading zeros"
    else:
        return f"{cell:.0f}"
    raise ValueError(f"{field} is {cause}; enter the ids as text")


def _format_names(names: list[str]) -> str:
    return ", ".join(map(repr, names))
