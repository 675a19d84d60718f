"""Parsing and validation of CSV, JSON and JUnit evidence files."""

import csv
import io
import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcomegate.collector.evidence import fields, json_file
from outcomegate.collector.evidence.fields import ColumnMapping
from outcomegate.collector.evidence.files import read_evidence
from outcomegate.collector.evidence.records import SCHEMA, build_evidence_table, validate_evidence_table
from outcomegate.collector.evidence.validation import Notation
from outcomegate.core.errors import TooLargeError, UserError

CLEAN_CSV = "kind,trial_id,status,score,detail\noutcome,007,verified,,café\nquality,t-2,,0.85,\noutcome,t-3,,,\n"
RECORDS = [
    {"kind": "outcome", "trial_id": "007", "status": "verified", "detail": "café"},
    {"kind": "quality", "trial_id": "t-2", "score": 0.85},
    {"kind": "outcome", "trial_id": "t-3", "status": "unavailable"},
]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


def read_records(text, **options):
    table = read_evidence(text.encode(), **options).drop_columns("latest_observed_at")
    return [{name: value for name, value in row.items() if value is not None} for row in table.to_pylist()]


def parse_column(field, *values, delimiter=",", **notation):
    buffer = io.StringIO()
    rows = [("trial_id", "kind", field), *(("t", "quality", cell) for cell in values)]
    csv.writer(buffer, delimiter=delimiter).writerows(rows)
    return [row[field] for row in read_records(buffer.getvalue(), notation=Notation(**notation))]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN_CSV,
        "\ufeff" + CLEAN_CSV.replace("\n", "\r\n"),
        CLEAN_CSV.replace("\n", "\r"),
        CLEAN_CSV.replace(",", ";").replace("0.85", "0,85"),
        CLEAN_CSV.replace(",", "\t"),
        CLEAN_CSV.replace(",", " , ").replace("café", '"café" '),
        CLEAN_CSV.replace("\n", ",\n"),
        CLEAN_CSV.replace("café\n", "café,\n,,,,\n  \n\n") + ",,,,\n",
        "[Draft] Results,,\nTrial ID:,all\n\n" + CLEAN_CSV,
        "sep=,\n" + CLEAN_CSV.replace("trial_id", "Trial ID").replace("verified", "PASS").replace("0.85", "85%"),
        CLEAN_CSV.replace("trial_id", "trialId").replace("007", "\u00a0007"),
        JSON_LINES,
        "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n"),
        JSON_LINES.replace('"verified"', "true").replace('"unavailable"', "null").replace("trial_id", "Trial ID", 1),
        json.dumps(RECORDS),
        json.dumps(RECORDS, indent=2),
        "".join(json.dumps(record, indent=2) for record in RECORDS),
    ],
)
def test_read_evidence_gives_same_records_for_every_file_variant(text):
    assert read_records(text) == RECORDS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('Title\n\ntrial_id,status,detail\na,pass,"two\nlines"\n\n,,\nb,maybe,\n', "line 8: status is 'maybe'"),
        ("trial_id,status\na,pass\nb,maybe\n,pass\n", "line 3: status"),
        ("trial_id,status\n,pass\nb,maybe\n", "line 2: trial_id or trace_id is missing"),
        ('trial_id,status,detail\na,pass,"open\nb,fail,x\n', "line 2: a quoted value does not end"),
        ('trial_id,status,detail\na,pass,"open\nb,fail,"x"\n', "line 2: a quoted value does not end"),
        ("trial_id,kind,score\na,quality,0,85\n", "line 2: the row has 4 values but the header has 3"),
        ("trial_id,kind,score,\na,quality,0,85\n", "line 2: the row has 4 values but the header has 3"),
        ("trial_id,kind,score,detail\na,quality,0,85,\n", "line 2: the row has 5 values but the header has 4"),
        ("trial_id,status\na,pass\nExported by the ledger\n", "line 3: status is missing"),
        ("trial_id,status\na,1\nTotal,1\n", "line 3: this is a row of totals"),
        ("trial_id,status\n1.23457E+15,1\n", "line 2: .* rounded"),
        ("trial_id,status,Status\na,pass,fail\n", "line 1: two columns"),
        ("run,status\na,pass\n", "--map trial_id="),
        ("trial_id,kind,amount_usd\na,cost,1\n", "line 2: a cost record requires item"),
        ("trial_id,kind,status\na,effect,pass\n", "line 2: an effect record requires"),
        ("tool_call_id,kind,status,count\na,effect,pass,0\n", "line 2: .* count of 0"),
        ("trace_id,status\nabc,pass\n", "32 hex digits"),
        ("trial_id,status\na,denied\n", "one of verified, failed, unavailable"),
        (JSON_LINES + '\n{"trial_id": "x"}\n', "line 5: status is missing"),
        (JSON_LINES + '{"trial_id": "x", \n' + JSON_LINES, "not valid JSON .*line 4"),
        (JSON_LINES + "7\n", "line 4: a record must be an object"),
        (json.dumps(RECORDS)[:-1], "truncated"),
        (json.dumps([*RECORDS, {"status": "pass"}]), r"line 1 \(record 4\)"),
        ('{"trial_id": 123456789012345678901234567890, "status": 1}', "write it in quotes"),
        ('{"trial_id": "a", "status": 1, "Status": 0}', "status is specified twice"),
        ('{"trial_id": ["a"], "status": 1}', "one value"),
        ('{"trial_id": "a", "kind": "quality", "score": NaN}', "from 0 to 1"),
        ('{"trial_id": "a", "kind": "quality", "score": true}', "must be a number"),
        pytest.param('{"a":' * 5000, "line 1", id="deep"),
    ],
)
def test_read_evidence_reports_line_of_invalid_record(text, message):
    with pytest.raises(UserError, match=message):
        read_records(text)


@pytest.mark.parametrize("text", ["", " \n", "[]", "trial_id,status", "trial_id,status\n\n", "trial_id,status\n,\n"])
def test_read_evidence_accepts_file_without_records(text):
    assert read_records(text) == []


def test_read_evidence_parses_localized_numbers():
    values = ("1,234.5", "$1,234.50", "1.234,5", "1\u00a0234,5", "1.2345e3", "1234.5 USD")
    assert parse_column("amount_usd", *values) == [1234.5] * 6
    assert parse_column("amount_usd", "1.234") == parse_column("amount_usd", "1,234", delimiter=";") == [1.234]
    assert parse_column("amount_usd", "1.234", "0.5", delimiter=";") == [1.234, 0.5]
    assert parse_column("amount_usd", "1.234", delimiter=";", decimal="comma") == [1234]
    assert parse_column("score", "1,000", "0,850", "7.5 %", ".5") == [1, 0.85, 0.075, 0.5]
    assert parse_column("count", "2", "2.0") == [2, 2]


@pytest.mark.parametrize(
    ("field", "values", "delimiter", "message"),
    [
        ("amount_usd", ["1,234"], ",", "could be 1.234 or 1234"),
        ("amount_usd", ["1.234"], ";", "could be 1.234 or 1234"),
        ("amount_usd", ["0,5", "1.234"], ",", "line 3: .* could be"),
        ("amount_usd", ["€5"], ",", "must be a number"),
        ("amount_usd", ["-1"], ",", "not below 0"),
        ("amount_usd", ["1,23,4"], ",", "must be a number"),
        ("score", ["85"], ",", "from 0 to 1"),
        ("score", ["#DIV/0!"], ",", "must be a number"),
        ("count", ["1.5"], ",", "whole number"),
        ("observed_at", ["03/04/2027"], ",", "day and month is ambiguous"),
        ("observed_at", ["13/04/2027", "04/13/2027", "03/04/2027"], ",", "line 4: .* day and month is ambiguous"),
        ("observed_at", ["13/04/27"], ",", "two-digit year is ambiguous"),
        ("observed_at", ["2027-01-01", "2027-02-30"], ",", "line 3: .* range"),
        ("observed_at", ["2027-03-04 09:30 CST"], ",", "abbreviation is ambiguous"),
        ("observed_at", ["46085.5"], ",", "day number"),
        ("observed_at", ["0001-01-01T00:00:00Z"], ",", "before 1970"),
    ],
)
def test_read_evidence_reports_cause_of_ambiguous_or_invalid_value(field, values, delimiter, message):
    with pytest.raises(UserError, match=message):
        parse_column(field, *values, delimiter=delimiter)


def test_read_evidence_parses_common_timestamp_formats():
    formats = [
        *("2027-03-14T15:30:00Z", "2027-03-14T21:00:00.000000000+05:30", "2027-03-14 15:30:00", "2027-03-14 15:30"),
        *("2027-03-14T16:30:00+0100", "2027-03-14 10:30:00-05", "2027/3/14 15:30 UTC", "20270314T153000Z"),
        *("14.03.2027 15:30", "3/14/2027 3:30\u202fPM", "14/03/2027 15:30", "14-Mar-2027 15:30"),
        *("Sun, 14 Mar 2027 15:30:00 GMT", "March 14th, 2027 at 3:30 pm", "1805038200", "1805038200000"),
    ]
    expected = datetime(2027, 3, 14, 15, 30, tzinfo=UTC)
    assert [time.replace(tzinfo=UTC) for time in parse_column("observed_at", *formats)] == [expected] * len(formats)
    assert [time.month for time in parse_column("observed_at", "03/04/2027", "13/04/2027")] == [4, 4]
    assert [time.month for time in parse_column("observed_at", "03/04/2027", "03/14/2027")] == [3, 3]
    assert str(parse_column("observed_at", "3/4/27 12:05 AM", dates="month-first")[0]) == "2027-03-04 00:05:00"


def test_read_evidence_applies_column_mapping_and_defaults():
    column_mapping = ColumnMapping({"trial_id": "Run", "status": "result"})
    text = "run,Result,status,verifier\n1,fail,done,\n2,pass,done,ledger\n"
    assert read_records(text, column_mapping=column_mapping, defaults={"verifier": "qa"}) == [
        {"kind": "outcome", "trial_id": "1", "status": "failed", "verifier": "qa"},
        {"kind": "outcome", "trial_id": "2", "status": "verified", "verifier": "ledger"},
    ]
    assert column_mapping.ignored_columns == {"status"}
    with pytest.raises(UserError, match="no column 'when'"):
        read_records(CLEAN_CSV, column_mapping=ColumnMapping({"observed_at": "when"}))


JUNIT = """<?xml version="1.0"?>
<testsuites><testsuite name="s" timestamp="2027-03-14T15:30:00+01:00">
  <testcase classname="c" name="passes"/>
  <testcase classname="c" name="breaks"><error message="no database"/></testcase>
  <testcase name="fails"><properties><property name="outcomegate.trial.id" value="007"/></properties>
    <failure message="1 != 2"/></testcase>
  <testcase name="skips"><properties><property name="trial_id" value="008"/></properties><skipped/></testcase>
  <testcase name="disabled" status="notrun"/>
</testsuite></testsuites>"""


def test_junit_report_gives_one_verifier_per_test():
    records = read_records(JUNIT, defaults={"trial_id": "t"})
    assert [(record["trial_id"], record["verifier"], record["status"]) for record in records] == [
        ("t", "c::passes", "verified"),
        ("t", "c::breaks", "unavailable"),
        ("007", "fails", "failed"),
        ("008", "skips", "unavailable"),
        ("t", "disabled", "unavailable"),
    ]
    assert (records[2]["detail"], str(records[2]["observed_at"])) == ("fails: failure 1 != 2", "2027-03-14 14:30:00")


def test_junit_tests_with_same_verifier_merge_into_most_severe_status():
    records = read_records(JUNIT, defaults={"trial_id": "t", "verifier": "suite"})
    assert [record["status"] for record in records if record["trial_id"] == "t"] == ["unavailable"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (JUNIT, "line 3: c::passes has no property"),
        (JUNIT[:-20], "line 9: not valid XML"),
        ("<html/>", "not a JUnit report"),
        ('<!DOCTYPE t [<!ENTITY a "b">]><testsuite/>', "declares an entity"),
    ],
)
def test_invalid_junit_report_is_rejected_with_cause(text, message):
    with pytest.raises(UserError, match=message):
        read_records(text)


def test_read_evidence_enforces_record_count_and_file_size_limits(monkeypatch):
    for module in (fields, json_file):
        monkeypatch.setattr(module, "MAX_RECORDS", 2)
    for text in (CLEAN_CSV, JSON_LINES):
        with pytest.raises(TooLargeError, match="2 records"):
            read_records(text)
    monkeypatch.setattr(fields, "MAX_FILE_BYTES", 10)
    with pytest.raises(TooLargeError, match="file size exceeds the limit"):
        read_records(CLEAN_CSV)


def test_sparse_fields_stay_aligned_with_rows_across_batches():
    records = [{"trial_id": n, "kind": "quality"} for n in range(13_000)]
    records[5000]["score"], records[12_999]["score"] = 0.25, "0,5"
    scored = [row for row in read_records("\n".join(map(json.dumps, records))) if "score" in row]
    assert [(row["trial_id"], row["score"]) for row in scored] == [("5000", 0.25), ("12999", 0.5)]


def test_validate_evidence_table_accepts_valid_table_and_rejects_invalid_score():
    table = read_evidence(CLEAN_CSV.encode())
    assert validate_evidence_table(table) == table
    with pytest.raises(UserError, match="record 1: score"):
        validate_evidence_table(pa.Table.from_pylist([{"kind": "quality", "trial_id": "t", "score": 2}], SCHEMA))


_TEXT = st.text('ab,;"\n é0', max_size=6).map(lambda text: f"x{text}x")
_RECORD = st.fixed_dictionaries(
    {
        "trial_id": _TEXT,
        "kind": st.just("quality"),
        "score": st.floats(0, 1),
        "observed_at": st.datetimes(datetime.fromisoformat("1970-01-01")),
        "detail": _TEXT,
    }
)


@settings(max_examples=40)
@given(st.lists(_RECORD, min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_records_round_trip_through_every_format(records, delimiter):
    buffer = io.StringIO()
    writer = csv.DictWriter(buffer, records[0], delimiter=delimiter)
    writer.writeheader()
    writer.writerows(records)
    assert (
        read_records(buffer.getvalue())
        == read_records(buffer.getvalue() + " \n")
        == read_records(json.dumps(records, default=str))
        == records
    )
    assert build_evidence_table(("here", record) for record in records) == read_evidence(buffer.getvalue().encode())


@settings(max_examples=200)
@given(
    st.sampled_from([CLEAN_CSV, JSON_LINES, JUNIT]),
    st.integers(0, 200),
    st.integers(0, 9),
    st.text('",\r\n[]{}<\0 1\ufeff'),
)
def test_corrupt_file_is_parsed_or_rejected_with_line_number(text, offset, deleted_length, inserted):
    try:
        assert read_evidence((text[:offset] + inserted + text[offset + deleted_length :]).encode()).schema == SCHEMA
    except UserError as error:
        assert "line" in str(error)


_ANY = st.sampled_from([None, "pass", "", "007", 1, 0, 0.5, True, ["x"], "\udc00"])
_KEYS = st.sampled_from(["status", "Status", "score", "detail", "task_id", "other"])


@settings(max_examples=150)
@given(st.lists(st.dictionaries(_KEYS, _ANY, max_size=2), min_size=1, max_size=3), st.sampled_from(["quality", ""]))
def test_json_lines_and_python_objects_give_same_result(extras, kind):
    records = [{"trial_id": "t", "kind": kind} | extra for extra in extras]

    def get_rows_or_error_location(build_table):
        try:
            return build_table().to_pylist()
        except UserError as error:
            return str(error).partition(":")[0]

    from_file = get_rows_or_error_location(lambda: read_evidence("\n".join(map(json.dumps, records)).encode()))
    assert from_file == get_rows_or_error_location(
        lambda: build_evidence_table((f"line {n}", record) for n, record in enumerate(records, 1))
    )


@pytest.mark.parametrize(
    "alias", ["n/a", "N/A", "NA", "n.a.", "#N/A", "<NA>", "NaN", "None", "null", "-", "\u2014", "Not graded"]
)
def test_not_applicable_alias_gives_null_score(alias):
    expected = [{"kind": "quality", "trial_id": "a"}, {"kind": "quality", "trial_id": "b", "score": 0.5}]
    assert read_records(f"trial_id,kind,score,amount_usd\na,quality,{alias},{alias}\nb,quality,0.5,\n") == expected
    assert read_records(json.dumps([expected[0] | {"score": alias}, expected[1]])) == expected


def test_cost_record_with_not_applicable_amount_is_rejected():
    with pytest.raises(UserError, match="line 2: a cost record requires amount_usd"):
        read_records("trial_id,kind,item,amount_usd\na,cost,model,n/a\n")


@pytest.mark.parametrize(("number_count", "last"), [(1, "2,5"), (4096, "2,5"), (1, None)])
def test_json_number_is_not_reinterpreted_by_decimal_option(number_count, last):
    records = [{"trial_id": "t", "amount_usd": amount} for amount in (*[1.234] * number_count, last)]
    defaults = {"kind": "cost", "item": "model", "amount_usd": "2,5"}
    rows = read_records(json.dumps(records), defaults=defaults, notation=Notation(decimal="comma"))
    assert [row["amount_usd"] for row in rows] == [*[1.234] * number_count, 2.5]
