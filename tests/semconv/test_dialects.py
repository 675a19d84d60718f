"""Runs the cases of every built-in dialect."""

from dataclasses import fields, is_dataclass

import pytest

from outcomegate.semconv.dialects import DIALECTS
from outcomegate.semconv.dialects.rules import FIELD_TYPES, IndexedListRule, ValueRule
from tests.semconv.cases.coding_agents import CODING_AGENTS
from tests.semconv.cases.conventions import CONVENTIONS
from tests.semconv.cases.frameworks import FRAMEWORKS
from tests.semconv.cases.instrumentations import INSTRUMENTATIONS
from tests.support.cases import assert_case, run_cases

CASES = CONVENTIONS | INSTRUMENTATIONS | FRAMEWORKS | CODING_AGENTS


@pytest.fixture(scope="module")
def results(module_store):
    return run_cases(module_store, CASES)


@pytest.mark.parametrize("name", CASES)
def test_dialect_case_yields_expected_rows(name, results):
    assert_case(name, CASES, results)


def list_attribute_literals(rule):
    """Yield the start of the `repr` of each attribute key that `rule` reads."""
    if isinstance(rule, IndexedListRule):
        yield f"'{rule.prefix}"
    elif isinstance(rule, ValueRule) and isinstance(rule.key, str):
        yield repr(rule.key)
    for value in (getattr(rule, field.name) for field in fields(rule)):
        yield from list_attribute_literals(value) if is_dataclass(value) else ()


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_cases_include_every_attribute_that_dialect_reads(dialect):
    serialized_cases = repr([case.records for case in CASES.values()])
    rules = [
        ValueRule(rule) if isinstance(rule, str) else rule
        for field_rules in dialect.fields.values()
        for rule in field_rules
    ]
    assert [name for rule in rules for name in list_attribute_literals(rule) if name not in serialized_cases] == []
    assert dialect.fields.keys() <= FIELD_TYPES.keys()
