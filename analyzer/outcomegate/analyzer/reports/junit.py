"""Renders the gate report as JUnit XML, with a suite for each variant and a test case for each check."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from outcomegate.analyzer.gate.report import Check, Report
from outcomegate.analyzer.reports import report_text
from outcomegate.analyzer.reports.table import format_titled_table
from outcomegate.core.formatting import escape_control_characters

# Inconclusive is an error, since CI systems display a skipped test as a success.
_TAGS_BY_STATUS = {"fail": "failure", "inconclusive": "error"}
_TAGS_BY_COUNT_ATTRIBUTE = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def render_junit(report: Report) -> str:
    """Return `report` as an XML document. Its first suite has the report-level checks."""
    root = Element("testsuites", name="outcomegate")
    properties = [("verdict", report.verdict), *report_text.list_provenance(report)]
    gate_suite = _add_suite(root, "gate", properties, report.checks, affects_verdict=True)
    if tables := report.build_tables():
        SubElement(gate_suite, "system-out").text = "\n\n".join(map(format_titled_table, tables))
    for row in report.variants:
        properties = list(report_text.format_signals(row).items())
        properties += report_text.list_comparison_properties(row.comparison) if row.comparison else []
        suite_name = f"{report_text.format_deployment(row)} · {row.variant}"
        _add_suite(root, suite_name, properties, row.checks, affects_verdict=row.affects_verdict)
    for element in (root, *root):
        for attribute, tag in _TAGS_BY_COUNT_ATTRIBUTE.items():
            element.set(attribute, str(len(element.findall(f".//{tag}"))))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_suite(
    root: Element, name: str, properties: report_text.Properties, checks: Iterable[Check], *, affects_verdict: bool
) -> Element:
    suite = _add_element(root, "testsuite", name=name)
    properties_element = _add_element(suite, "properties")
    for label, text in properties:
        _add_element(properties_element, "property", name=label, value=text)
    for check in checks:
        case = _add_element(suite, "testcase", classname=f"{name}.{check.stage}", name=check.name)
        if check.status == "pass":
            continue
        if affects_verdict:
            result = _add_element(case, _TAGS_BY_STATUS[check.status], type=check.status, message=check.reason)
            result.text = "\n".join(map(escape_control_characters, [check.reason, *report_text.list_hints(check)]))
        else:
            _add_element(case, "skipped", message=f"the baseline does not count: {check.reason}")
    return suite


def _add_element(parent: Element, tag: str, **attributes: str) -> Element:
    """Return a new child of `parent`. XML cannot represent control characters, so `attributes` are escaped."""
    return SubElement(parent, tag, {name: escape_control_characters(value) for name, value in attributes.items()})
