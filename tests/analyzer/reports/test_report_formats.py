"""The report in each format, parsed by that format's parser."""

import json
from base64 import b64encode
from datetime import timedelta
from hashlib import sha256
from html.parser import HTMLParser
from shlex import quote
from xml.etree import ElementTree

import jsonschema
import pytest
from markdown_it import MarkdownIt

from outcomegate.analyzer.gate.report import Report, RevisedWindow
from outcomegate.analyzer.reports import charts
from outcomegate.analyzer.reports.render import FORMAT_SUFFIXES, render_report
from outcomegate.core.formatting import escape_control_characters, format_percent, format_usd
from tests.support.harness import CUSTOM_PRICE_POLICY, REPOSITORY, Harness, run_command
from tests.support.otlp import EPOCH, build_tool_span
from tests.support.trials import TrialBuilder

MARKUP_TEXT = "<script>x</script> | *a* _b_ [c](d) `e` &amp; ~~f~~ \\ \x1b[2J\n\uffff ]]> \"'日本"
SCHEMA_PATH = REPOSITORY / "docs" / "report.schema.json"
POLICY = f"""{CUSTOM_PRICE_POLICY}
[gate]
max_unverified_rate = 0.1
max_cost_per_verified_outcome_usd = 0.2
[services.lab]
gate = false
"""


class HtmlDocument(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def extract_visible_text(report, report_format):
    """Return the text of `report` that a reader of `report_format` sees."""
    text = render_report(report, report_format)
    if report_format == "markdown":
        text = MarkdownIt().enable(["table", "strikethrough"]).render(text)
    if report_format == "junit":
        elements = ElementTree.fromstring(text).iter()
        return " ".join(value for element in elements for value in (element.text or "", *element.attrib.values()))
    return HtmlDocument(text).text if report_format in ("markdown", "html") else text


@pytest.fixture(scope="module")
def populated_store(server):
    trials = TrialBuilder()
    trials.add_trials(
        "old", "vvvf", tasks=[1, 2, 3, MARKUP_TEXT], interval=40_000, resource={"vcs.ref.head.revision": "c0ffee1"}
    )
    trials.add_trials("good", "vvvv", tasks=[1, 2, 3, MARKUP_TEXT], cents=15, interval=40_000).add_trials(
        "unsure", "vu", tasks=[1, 2], cents=20
    )
    trials.add_trials(MARKUP_TEXT, "vf", tasks=[1, 2], model=MARKUP_TEXT).add_trials(
        "toy", "w", resource={"service.name": "lab"}
    )
    trials.add_evidence("good-1", kind="quality", score=0.5, verifier=MARKUP_TEXT, verifier_version="v7")
    trials.spans.append(build_tool_span("old-1", "refund", {"card": "4111-secret"}))
    return trials.write_to(Harness(server.workspace, POLICY))


@pytest.fixture(scope="module")
def report(populated_store):
    report = populated_store.run_gate(baseline="old", since=EPOCH)
    report.revised_windows = [RevisedWindow(since=EPOCH - timedelta(days=1), until=EPOCH, was="pass", now="fail")]
    return report


@pytest.mark.parametrize("report_format", FORMAT_SUFFIXES)
def test_each_format_has_provenance_and_no_tool_arguments(report, report_format):
    text = extract_visible_text(report, report_format)
    for expected_text in ["2026-06-01", "2026-05-31", report.policy_hash, "genai-prices", "ledger", "v7", "c0ffee1"]:
        assert expected_text in text
    assert "4111" not in text
    assert report_format == "json" or "projected" in text


@pytest.mark.parametrize("report_format", ["table", "markdown", "html", "junit"])
def test_each_format_escapes_user_text(report, report_format):
    text = extract_visible_text(report, report_format)
    in_commands = text.count(quote(escape_control_characters(MARKUP_TEXT))[:-1])
    assert text.count("<script>") - in_commands == text.count(escape_control_characters(MARKUP_TEXT)) > 2
    assert "\x1b" not in text


def test_markdown_escapes_mentions_links_and_formulas(report):
    report = report.model_copy(update={"schedule": "@team #12 https://a.test www.a.test $x$"})
    line = "- Schedule: @&NoBreak;team #&NoBreak;12 https\\://a.test www\\.a.test \\$x\\$"
    assert line in render_report(report, "markdown").splitlines()


def test_html_is_self_contained_with_matching_content_security_policy(report):
    html = render_report(report, "html")
    page = HtmlDocument(html)
    assert not page.tags & {"script", "link", "img", "iframe"}
    assert not page.attributes & {"style", "src", "href"}
    css = html.partition("<style>")[2].partition("</style>")[0]
    assert f"sha256-{b64encode(sha256(css.encode()).digest()).decode()}" in html
    assert html.count("<figure") == 6
    assert f"Do not ship shop · {escape_control_characters(MARKUP_TEXT)}" in page.text


def test_charts_omit_unknown_values(report):
    rows = report.variants
    plot = charts.plot_pareto_frontier(rows)
    assert [(rows[point.series].variant, "beaten" in point.text) for point in plot.points] == [
        ("old", False),
        ("good", False),
        ("unsure", True),
    ]
    assert [(start.y, end.y) for start, end in plot.lines] == [(75, 100)]
    by_name = {row.variant: row for row in rows}
    assert charts.build_model_bars(by_name[MARKUP_TEXT]) == [(MARKUP_TEXT, None, "unpriced", MARKUP_TEXT)]
    assert charts.build_model_bars(by_name["good"]) == [
        ("example-model", pytest.approx(0.15), "$0.15", "example-model")
    ]
    assert [(period.start - EPOCH, period.verified_rate) for period in by_name["old"].trend] == [
        (timedelta(hours=hours), rate) for hours, rate in [(0, 1), (6, 1), (18, 1), (30, 0)]
    ]


def test_junit_fails_only_blocking_checks(report):
    root = ElementTree.fromstring(render_report(report, "junit"))
    totals = {
        suite.get("name"): [suite.get(total) != "0" for total in ("failures", "errors", "skipped")] for suite in root
    }
    assert totals["shop · old"] == [False, False, True]
    assert totals["shop · good"] == totals["lab · toy"] == [False, False, False]
    assert totals["shop · unsure"] == [False, True, False]
    assert totals[f"shop · {escape_control_characters(MARKUP_TEXT)}"][0]
    assert int(root.get("tests")) == sum(len(row.checks) for row in report.variants)


def test_empty_report_states_reason_in_every_format(populated_store):
    empty = populated_store.run_gate(until=EPOCH)
    for report_format in FORMAT_SUFFIXES:
        assert "no trials were selected" in extract_visible_text(empty, report_format)
    assert ElementTree.fromstring(render_report(empty, "junit")).get("errors") == "1"


def test_published_schema_matches_json_report(report):
    schema = json.loads(SCHEMA_PATH.read_text())
    assert schema == Report.model_json_schema(mode="serialization"), "run `make docs`"
    jsonschema.validate(json.loads(render_report(report, "json")), schema)


def test_gate_command_infers_format_from_output_suffix(populated_store, tmp_path):
    (tmp_path / "outcomegate.toml").write_text(POLICY)
    arguments = [
        "--db",
        populated_store.workspace.store.path,
        "--baseline",
        "old",
        "--variant",
        "good",
        "--output",
        "gate.md",
    ]
    result = run_command("gate", *arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, "")
    assert "Ready to ship good" in (tmp_path / "gate.md").read_text(encoding="utf-8")


def test_format_percent_and_usd_do_not_round_to_extremes():
    assert [format_percent(rate) for rate in (0, 1e-6, 0.9375, 0.999999, 1, None)] == [
        "0%",
        "0.0001%",
        "93.8%",
        "99.9999%",
        "100%",
        "n/a",
    ]
    assert [format_usd(usd) for usd in (0, 0.00042, 0.378, None)] == ["$0.00", "$0.000420", "$0.38", "n/a"]
