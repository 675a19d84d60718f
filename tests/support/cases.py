"""Runs many table-driven cases in one store, since each query after a write refreshes the cache."""

from collections import defaultdict
from dataclasses import fields, replace

import pytest

from tests.support.otlp import derive_trace_id

CASE_ID = "<case-id>"
"""A placeholder that becomes a unique string in each case. Use it in ids that correlate records across traces."""

_ORDER_BY = {
    "trials": "start_time",
    "llm_calls": "start_time, input_tokens",
    "tool_calls": "start_time, tool",
    "effects": "start_time, tool, status",
    "agent_invocations": "start_time",
    "telemetry_gaps": "kind, attribute",
}


class Case:
    """Input `records` (spans, log records and evidence) and, by view name, the `expected` rows in order of start time.

    An expected row may omit columns. An evidence record refers to a span's trace by name, under the key `trace`.
    """

    def __init__(self, *records, **expected):
        self.records = records
        self.expected = expected


def run_cases(store, cases):
    """Ingest `cases` into `store`, each as a separate service, and return the rows by case name and view."""
    records = [_isolate_record(record, name) for name, case in cases.items() for record in case.records]
    store.send_records(*(record for record in records if not isinstance(record, dict)))
    store.add_evidence(*(record for record in records if isinstance(record, dict)))
    services = {trial["trial_id"]: trial["service"] for trial in store.query_rows("from trials")}
    results = {name: defaultdict(list) for name in cases}
    for view in {view for case in cases.values() for view in case.expected}:
        for row in store.query_rows(f"from {view} order by {_ORDER_BY[view]}"):
            results[services[row["trial_id"]]][view].append(row)
    return results


def assert_case(name, cases, results):
    """Assert that the rows of the case `name` in `results` equal its expected rows."""
    for view, expected in cases[name].expected.items():
        rows = results[name][view]
        assert len(rows) == len(expected), (view, rows)
        for row, columns in zip(rows, _substitute_case_id(expected, name), strict=True):
            approximate = {
                column: pytest.approx(value) if isinstance(value, float) else value for column, value in columns.items()
            }
            actual = {column: row[column] for column in columns}
            assert actual == approximate, f"{view} has {actual}, expected {columns}"


def ingest_llm_calls(store, calls):
    """Ingest each of the chat spans `calls` in a separate trace, and return their rows of `llm_calls`."""
    store.send_records(*(replace(call, trace=str(index)) for index, call in enumerate(calls)))
    rows = {row["trace_id"]: row for row in store.query_rows("from llm_calls")}
    return [rows[derive_trace_id(str(index))] for index in range(len(calls))]


def _isolate_record(record, name):
    if isinstance(record, dict):
        evidence = _substitute_case_id(record, name)
        if "trace" in evidence:
            evidence["trace_id"] = derive_trace_id(f"{name} {evidence.pop('trace')}")
        return evidence
    field_values = {field.name: _substitute_case_id(getattr(record, field.name), name) for field in fields(record)}
    field_values["resource"]["service.name"] = name
    return replace(record, **field_values | {"trace": record.trace and f"{name} {record.trace}"})


def _substitute_case_id(value, name):
    match value:
        case str():
            return value.replace(CASE_ID, derive_trace_id(name)[:8])
        case dict():
            return {key: _substitute_case_id(item, name) for key, item in value.items()}
        case list() | tuple():
            return type(value)(_substitute_case_id(item, name) for item in value)
    return value
