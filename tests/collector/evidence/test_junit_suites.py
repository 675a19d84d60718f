"""A suite-level problem that no test accounts for prevents the suite's trials from being verified."""

import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcomegate.collector.evidence.files import read_evidence
from outcomegate.collector.evidence.validation import Notation
from outcomegate.core.errors import UserError

PASSED = '<testcase name="passed"/>'
FAILED = '<testcase name="failed"><failure/></testcase>'
ERRORED = '<testcase name="errored"><error/></testcase>'


def build_suite(attributes, *children, name="suite"):
    return f'<testsuite name="{name}" {attributes}>{"".join(children)}</testsuite>'


def build_report(attributes, *children):
    return f"<testsuites {attributes}>{''.join(children)}</testsuites>"


def build_trial_property(trial_id):
    return f'<properties><property name="trial_id" value="{trial_id}"/></properties>'


def build_passed_test(trial_id):
    return f'<testcase name="passed">{build_trial_property(trial_id)}</testcase>'


def read_statuses(xml, **defaults):
    rows = read_evidence(xml.encode(), defaults=defaults).to_pylist()
    return {(row["trial_id"], row["verifier"]): row["status"] for row in rows}


def read_suite_statuses(xml):
    statuses = read_statuses(xml, trial_id="t")
    return {verifier: status for (_, verifier), status in statuses.items() if verifier in ("suite", "junit")}


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        (build_suite('tests="4" failures="2"'), {"suite": "failed"}),
        (build_suite('failures="1"', PASSED), {"suite": "failed"}),
        (build_suite('failures="1,024"', PASSED), {"suite": "failed"}),
        (build_suite('failures="2"', PASSED, FAILED), {"suite": "failed"}),
        (build_suite('failures="1" errors="1"', ERRORED), {"suite": "failed"}),
        (build_suite('failures="1" errors="1"', "<error/>", PASSED), {"suite": "failed"}),
        (build_suite('errors="1"', PASSED), {"suite": "unavailable"}),
        (build_suite('skipped="1"', PASSED), {"suite": "unavailable"}),
        (build_suite('tests="4" failures="0"'), {"suite": "unavailable"}),
        (build_suite('tests="0"'), {"suite": "unavailable"}),
        (build_report('failures="1"', build_suite('failures="0"', PASSED)), {"junit": "failed"}),
        (build_report('errors="1"', build_suite("", PASSED)), {"junit": "unavailable"}),
        (build_report('failures="2"', build_suite('failures="2"')), {"suite": "failed"}),
        (build_report('failures="3"', build_suite('failures="2"')), {"suite": "failed", "junit": "failed"}),
        (build_report("", build_suite('failures="1"', build_suite("", PASSED, name="inner"))), {"suite": "failed"}),
        (build_report(""), {"junit": "unavailable"}),
        (build_report("", build_suite('tests="0"')), {"junit": "unavailable"}),
        (
            build_report(
                "", build_suite("", PASSED, name="other"), build_suite('tests="0"', build_trial_property("t"))
            ),
            {"suite": "unavailable"},
        ),
    ],
)
def test_suite_with_unlisted_problem_or_no_test_gets_suite_record(xml, expected):
    assert read_suite_statuses(xml) == expected


@pytest.mark.parametrize(
    "xml",
    [
        build_report(
            'tests="3" failures="1" errors="1"', build_suite('failures="1" errors="1"', PASSED, FAILED, ERRORED)
        ),
        build_suite('failures="0" errors="1"', FAILED),
        build_suite('failures="2"', '<testcase name="a"><failure/><failure/></testcase>'),
        build_suite(
            'failures="1" skipped="1"', '<testcase name="a" status="fail"/><testcase name="b" status="notrun"/>'
        ),
        build_suite('tests="5" failures="" errors="NaN"', PASSED),
        build_report('tests="1"', build_suite('tests="0"'), build_suite('tests="1"', PASSED, name="other")),
    ],
)
def test_suite_whose_tests_explain_its_counts_gets_no_record(xml):
    assert read_suite_statuses(xml) == {}


@pytest.mark.parametrize(("attributes", "child"), [('failures="1"', ""), ("", "<failure/>"), ("", "<error/>")])
@pytest.mark.parametrize("defaults", [{}, {"trial_id": "a"}])
def test_suite_problem_among_several_trials_is_unavailable_for_each(attributes, child, defaults):
    statuses = read_statuses(build_suite(attributes, child, build_passed_test("a"), build_passed_test("b")), **defaults)
    assert statuses["a", "suite"] == statuses["b", "suite"] == "unavailable"


def test_suite_problem_does_not_affect_trials_of_other_suites():
    xml = build_report(
        'failures="1"',
        build_suite('failures="1"', build_passed_test("a")),
        build_suite("", build_passed_test("b"), name="other"),
    )
    assert read_statuses(xml, verifier="tests") == {("a", "tests"): "failed", ("b", "tests"): "verified"}


def test_suite_problem_without_any_trial_is_rejected():
    with pytest.raises(UserError, match=r"line 1: suite has no property outcomegate\.trial\.id"):
        read_statuses(
            build_report("", build_suite("", build_passed_test("a"), name="other"), build_suite('failures="1"'))
        )


def test_suite_record_detail_gives_declared_and_listed_problems():
    table = read_evidence(build_suite('failures="2" errors="1"', FAILED).encode(), defaults={"trial_id": "t"})
    assert table["detail"][0].as_py() == "suite: the suite counts failures=2, errors=1 but lists failures=1"


def test_suites_with_one_timestamp_last_until_the_run_ends():
    attributes = 'timestamp="2027-03-14T15:30:00Z" time="10"'
    suites = (build_suite(attributes, PASSED), build_suite(attributes, FAILED))
    for run_attributes, expected in (('time="45"', "15:30:46"), ("", "15:30:21")):
        table = read_evidence(build_report(run_attributes, *suites).encode(), defaults={"trial_id": "t"})
        assert [str(time.time()) for time in table["latest_observed_at"].to_pylist()] == [expected] * 2


def test_suite_timestamp_follows_date_order_option():
    xml = build_suite('timestamp="03/04/2027 15:30"', PASSED).encode()
    table = read_evidence(xml, defaults={"trial_id": "t"}, notation=Notation("day-first"))
    assert str(table["observed_at"][0]) == "2027-04-03 15:30:00"


_COUNTS = st.sampled_from([0, 0, 0, 1, 2])


@settings(max_examples=60)
@given(_COUNTS, st.lists(st.tuples(_COUNTS, _COUNTS, st.integers(0, 2)), max_size=3))
def test_report_is_verified_only_if_a_test_passed_and_no_problem_is_declared(total_failures, suites):
    children = (build_suite(f'failures="{f}" errors="{e}"', PASSED * passed_count) for f, e, passed_count in suites)
    statuses = read_statuses(build_report(f'failures="{total_failures}"', *children), trial_id="t", verifier="tests")
    has_problem = total_failures or any(failures or errors for failures, errors, _ in suites)
    has_test = any(passed_count for *_, passed_count in suites)
    assert (statuses["t", "tests"] == "verified") == (has_test and not has_problem)


def test_pytest_report_with_subtests_and_teardown_error_gets_no_suite_record(tmp_path):
    (tmp_path / "test_sample.py").write_text("""
import pytest

@pytest.fixture
def broken_teardown():
    yield
    raise OSError

def test_passed(subtests):
    for index in range(3):
        with subtests.test():
            pass

def test_failed(subtests, broken_teardown):
    for index in range(3):
        with subtests.test():
            assert index == 0

@pytest.mark.xfail
def test_expected_failure():
    assert False
""")
    command = [sys.executable, "-m", "pytest", "--disable-plugin-autoload", "--junit-xml", "report.xml"]
    subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert read_statuses((tmp_path / "report.xml").read_text(), trial_id="t") == {
        ("t", "test_sample::test_passed"): "verified",
        ("t", "test_sample::test_failed"): "failed",
        ("t", "test_sample::test_expected_failure"): "unavailable",
    }
