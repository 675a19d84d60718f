"""`latest_observed_at`: the latest instant that a written `observed_at` can denote."""

import json
from datetime import UTC, date, datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcomegate.collector.evidence.files import read_evidence
from outcomegate.collector.evidence.records import build_evidence_table, validate_evidence_table
from outcomegate.collector.evidence.times import parse_iso_times, parse_time
from outcomegate.core.errors import UserError

MICROSECOND, MILLISECOND = timedelta(microseconds=1), timedelta(milliseconds=1)
SECOND, MINUTE, HOUR, DAY = timedelta(seconds=1), timedelta(minutes=1), timedelta(hours=1), timedelta(days=1)
NO_ZONE = 12 * HOUR
MARGINS = {
    "2027-03-14": DAY + NO_ZONE,
    "14.03.2027": DAY + NO_ZONE,
    "20270314": DAY + NO_ZONE,
    "20270314T15Z": HOUR,
    "2027-03-14 15:30": MINUTE + NO_ZONE,
    "March 14, 2027 3:30 PM": MINUTE + NO_ZONE,
    "2027/3/14 15:30 UTC": MINUTE,
    "2027-03-14T15:30+01:00": MINUTE,
    "20270314T1530+0100": MINUTE,
    "2027-03-14T00:00:00Z": SECOND,
    "2027-03-14T15:30:00-08:00": SECOND,
    "2027-03-14 15:30:00": SECOND + NO_ZONE,
    "20270314T153000": SECOND + NO_ZONE,
    "Sun, 14 Mar 2027 15:30:00 GMT": SECOND,
    "2027-03-14T15:30:00.5Z": 100 * MILLISECOND,
    "2027-03-14T15:30:00,25Z": 10 * MILLISECOND,
    "2027-03-14T15:30:00.000+05:30": MILLISECOND,
    "20270314T153000.250Z": MILLISECOND,
    "2027-03-14T15:30:00.000000": MICROSECOND + NO_ZONE,
    "2027-03-14T15:30:00.123456789Z": MICROSECOND,
    "1805038200": SECOND,
    1805038200: SECOND,
    1805038200.25: 10 * MILLISECOND,
    1805038200000: MILLISECOND,
    1805038200000000000: MICROSECOND,
}


def build_table(*times):
    return build_evidence_table(("record", {"trial_id": "t", "status": "pass", "observed_at": time}) for time in times)


def get_margins(table):
    return [row["observed_at"] and row["latest_observed_at"] - row["observed_at"] for row in table.to_pylist()]


def test_margin_is_resolution_plus_12_hours_without_zone():
    assert {time: get_margins(build_table(time))[0] for time in MARGINS} == MARGINS
    lines = [json.dumps({"trial_id": "t", "status": "pass", "observed_at": time}) for time in (None, *MARGINS)]
    assert get_margins(read_evidence("\n".join(lines).encode())) == [None, *MARGINS.values()]


def test_margin_of_python_values_follows_their_zone_and_microseconds():
    exact = datetime(2027, 3, 14, 15, 30, 0, 250, UTC)
    table = build_table(exact, exact.replace(tzinfo=None), exact.replace(microsecond=0), date(2027, 3, 14))
    assert get_margins(table) == [MICROSECOND, MICROSECOND + NO_ZONE, SECOND, DAY + NO_ZONE]


def test_latest_observed_at_is_null_without_time_and_never_past_year_9999():
    assert build_table(None, "", "9999-12-31")["latest_observed_at"].to_pylist() == [None, None, datetime.max]  # noqa: DTZ901


def test_latest_observed_at_in_a_file_is_not_a_field():
    content = b"trial_id,status,observed_at,latest_observed_at\nt,pass,2027-03-14T15:30:00Z,2030-01-01\n"
    assert get_margins(read_evidence(content)) == [SECOND]


@settings(max_examples=50)
@given(
    st.lists(
        st.builds(
            lambda time, length, zone: (
                time.isoformat(timespec="microseconds").ljust(29, "7")[:length] + zone * (length > 10)
            ),
            st.datetimes(datetime.fromisoformat("1971-01-01"), datetime.fromisoformat("2199-01-01")),
            st.sampled_from([10, 19, *range(21, 30)]),
            st.sampled_from(["", "Z", "+09:00", "-03:30"]),
        ),
        min_size=1,
    )
)
def test_parse_iso_times_equals_parse_time(texts):
    expected = [parse_time(text, None, None) for text in texts]
    parsed = parse_iso_times(pa.chunked_array([texts])).to_pylist()
    assert [(row["instant"].replace(tzinfo=UTC), row["margin"]) for row in parsed] == expected


@pytest.mark.parametrize(
    ("suite_attributes", "expected"),
    [
        ('timestamp="2027-03-14T15:30:00Z" time="90.5"', SECOND + 90.5 * SECOND),
        ('timestamp="2027-03-14T15:30:00" time="90"', SECOND + NO_ZONE + 90 * SECOND),
        ('timestamp="2027-03-14T15:30:00Z"', SECOND + DAY),
        *(
            (f'timestamp="2027-03-14T15:30:00Z" time="{time}"', SECOND + DAY)
            for time in ("0.000", "-1", "NaN", "1,5", "")
        ),
        ('time="90"', None),
    ],
)
def test_junit_margin_includes_suite_duration(suite_attributes, expected):
    report = f'<testsuites><testsuite {suite_attributes}><testcase name="a" time="1"/></testsuite></testsuites>'
    assert get_margins(read_evidence(report.encode(), defaults={"trial_id": "t"})) == [expected]


def test_junit_record_merged_from_several_suites_ends_with_the_last():
    report = b"""<testsuites>
        <testsuite timestamp="2027-03-14T15:30:00Z" time="10"><testcase name="a"/></testsuite>
        <testsuite timestamp="2027-03-14T15:31:00Z" time="20"><testcase name="b"/></testsuite>
    </testsuites>"""
    assert get_margins(read_evidence(report, defaults={"trial_id": "t", "verifier": "tests"})) == [81 * SECOND]


@pytest.mark.parametrize("observed_at", [None, "2027-03-15"])
def test_validate_evidence_table_rejects_latest_observed_at_not_after_observed_at(observed_at):
    latest = build_table("2027-03-01")["latest_observed_at"]
    table = build_table(observed_at).drop_columns("latest_observed_at").append_column("latest_observed_at", latest)
    with pytest.raises(UserError, match="record 1: latest_observed_at must be"):
        validate_evidence_table(table)
