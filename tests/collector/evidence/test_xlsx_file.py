"""Workbooks give the records of the equivalent CSV file."""

import io
import zipfile
from datetime import date, datetime, timedelta

import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from outcomegate.app.cli.main import build_cli
from outcomegate.collector.evidence import fields
from outcomegate.collector.evidence.fields import ColumnMapping
from outcomegate.collector.evidence.files import read_evidence
from outcomegate.collector.evidence.validation import Notation
from outcomegate.core.errors import TooLargeError, UserError

HEADER = ["trial_id", "status"]


def build_workbook(sheets, hidden=(), **options):
    """Return an `.xlsx` file. `sheets` maps names to rows; a cell may be a pair of a value and its number format."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True, "default_date_format": "m/d/yy h:mm", **options}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            if name in hidden:
                sheet.hide()
            for row_index, row in enumerate(rows):
                for column_index, cell in enumerate(row):
                    if cell in ("#N/A", "#DIV/0!"):
                        sheet.write_formula(row_index, column_index, "=1/0", None, cell)
                    elif isinstance(cell, tuple):
                        sheet.write(row_index, column_index, cell[0], workbook.add_format({"num_format": cell[1]}))
                    else:
                        sheet.write(row_index, column_index, cell)
    return content.getvalue()


def read_rows(*rows, **options):
    return read_evidence(build_workbook({"Results": rows}), **options)


@pytest.mark.parametrize("date_1904", [False, True])
def test_typed_cells_and_title_rows_give_the_csv_records(date_1904):
    rows = [
        [],
        [None, "Review", date(2027, 3, 15)],
        [None, "Trial ID:", "all"],
        [None, "Trial ID", "Kind", "Status", "Score", "Observed At", "Variant", "Amount USD", "Item"],
        [None, "007", None, True, None, datetime.fromisoformat("2027-03-04 15:30:05"), 2],
        [None, 123456789012345, None, 0, None, date(2027, 3, 4), 1.5],
        [None, " "],
        [None, 1001, "quality", None, (0.855, "0%"), datetime.fromisoformat("2027-03-04 15:30")],
        [None, "b", "quality", None, "#N/A", 1805038200],
        [None, "c", "cost", None, None, "2027-03-04T15:30:00+01:00", None, (1.234, "$#,##0.00"), "model"],
        [None, "d"],
    ]
    expected = b"""trial_id,kind,status,score,observed_at,variant,amount_usd,item
007,,verified,,2027-03-04 15:30:05,2,,
123456789012345,,failed,,2027-03-04,1.5,,
1001,quality,,0.855,2027-03-04 15:30,,,
b,quality,,,1805038200,,,
c,cost,,,2027-03-04T15:30:00+01:00,,1.234,model
d,,unavailable,,,,,"""
    table = read_evidence(build_workbook({"Results": rows}, date_1904=date_1904))
    assert table.to_pylist() == read_evidence(expected).to_pylist()
    assert table["latest_observed_at"][1].as_py() - table["observed_at"][1].as_py() == timedelta(hours=36)


def test_number_cell_is_not_reinterpreted_by_decimal_option():
    rows = [["trial_id", "amount_usd"], ["a", 1.234], ["b", "1.234"], ["c", "2,5"]]
    table = read_rows(*rows, defaults={"kind": "cost", "item": "model"}, notation=Notation(decimal="comma"))
    assert table["amount_usd"].to_pylist() == [1.234, 1234, 2.5]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (["a", "maybe"], "status is 'maybe'"),
        (["a", "#DIV/0!"], "status is '#DIV/0!'"),
        ([None, "pass"], "trial_id or trace_id is missing"),
        ([1234567890123456, "pass"], "may have lost digits; enter the ids as text"),
        ([1.10, "pass"], "may have lost digits"),
        ([date(2027, 1, 2), "pass"], "its original text is lost"),
        ([(7, "000"), "pass"], "leading zeros"),
        (["Total", 1], "row of totals"),
    ],
)
def test_bad_row_is_rejected_with_sheet_and_row_number(row, message):
    with pytest.raises(UserError, match=f"sheet 'Results', row 5: .*{message}"):
        read_rows([], HEADER, ["two\nlines", "pass"], [], row)


def test_only_visible_sheet_with_header_is_read():
    sheets = {"Notes": [["text"]], "Empty": [], "Old": [HEADER, ["a", "fail"]], "New": [HEADER, ["b", "pass"]]}
    content, column_mapping = build_workbook(sheets, hidden=["Old"]), ColumnMapping()
    assert read_evidence(content, column_mapping)["trial_id"].to_pylist() == ["b"]
    assert column_mapping.ignored_sheets == ["Notes", "Empty", "Old"]
    assert read_evidence(content, sheet_name="old")["trial_id"].to_pylist() == ["a"]
    with pytest.raises(UserError, match="no sheet 'Other'; the workbook has 'Notes', 'Empty', 'Old', 'New'"):
        read_evidence(content, sheet_name="Other")
    with pytest.raises(UserError, match=r"no header .* in sheet 'Notes'.*--map"):
        read_evidence(content, sheet_name="Notes")


def test_command_requires_sheet_option_for_several_sheets_with_headers(tmp_path, monkeypatch):
    sheets = {"May": [["Run", "status"], ["a", "fail"]], "June": [["Run", "status"], ["b", "pass"], ["c", "pass"]]}
    (tmp_path / "review.xlsx").write_bytes(build_workbook(sheets))
    add = ("evidence", "add", "review.xlsx", "--map", "trial_id=Run")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="'May', 'June' each have an evidence header; name one with --sheet"):
        CliRunner().invoke(build_cli(), add, catch_exceptions=False)
    assert "Evidence: 2 added" in CliRunner().invoke(build_cli(), [*add, "--sheet", "June"]).stderr


def test_other_archive_or_legacy_workbook_is_rejected():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("verdicts.csv", "trial_id,status")
    with pytest.raises(UserError, match=r"not an \.xlsx workbook"):
        read_evidence(content.getvalue())
    with pytest.raises(UserError, match="password-protected"):
        read_evidence(bytes.fromhex("d0cf11e0a1b11ae1"))


def test_size_limit_applies_to_uncompressed_workbook(monkeypatch):
    content = build_workbook({"Results": [HEADER, ["a" * 30_000, "pass"]]})
    monkeypatch.setattr(fields, "MAX_FILE_BYTES", len(content))
    with pytest.raises(TooLargeError):
        read_evidence(content)


_WORKBOOK = build_workbook({"Results": [HEADER, ["a", "pass"], ["b", "fail"]]})


@settings(max_examples=150)
@given(st.integers(4, len(_WORKBOOK) - 1), st.integers(0, 7), st.booleans())
def test_damaged_workbook_is_read_whole_or_rejected(offset, bit, is_truncated):
    content = bytearray(_WORKBOOK)
    content[offset] ^= 1 << bit
    try:
        table = read_evidence(bytes(content[:offset] if is_truncated else content))
    except UserError:
        return
    assert table.select(HEADER).to_pydict() == {"trial_id": ["a", "b"], "status": ["verified", "failed"]}
