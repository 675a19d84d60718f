"""Amounts have enough digits, and a value is never printed as equal to its limit unless it is."""

import re
from decimal import Decimal
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outcomegate.analyzer.gate.comparison_text import format_ratio
from outcomegate.analyzer.gate.report import Ratio
from outcomegate.analyzer.reports.render import render_report
from outcomegate.app.evals.scoring.usage import Usage, UsageLimit
from outcomegate.core import formatting
from tests.support.otlp import build_agent_span
from tests.support.trials import TrialBuilder


@pytest.fixture(scope="module")
def populated_store(module_store):
    trials = (
        TrialBuilder()
        .add_trials("cheap", "v", cents=1.01)
        .add_trials("close", "vv", cents=60.4)
        .add_trials("close", "v", cents=60.4002)
    )
    trials.add_evidence("close-1", kind="quality", score=0.7996)
    trials.add_effect("close-1")
    trials.add_effect("close-2", "verified")
    trials.add_effect("close-3", "verified")
    trials.spans.append(build_agent_span("slow", end=10.04, resource={"service.version": "slow"}))
    return trials.write_to(module_store)


@pytest.mark.parametrize(
    ("amount", "expected"),
    [
        *((0.0101, "$0.0101"), (0.0149, "$0.0149"), (0.05, "$0.0500"), (0.00123456, "$0.00123"), (0.0999, "$0.0999")),
        *((0.09996, "$0.10"), (0.1, "$0.10"), (0.126, "$0.13"), (1234.5, "$1,234.50"), (0, "$0.00")),
    ],
)
def test_format_usd_shows_cents_or_three_significant_digits(amount, expected):
    assert formatting.format_usd(amount) == expected


@pytest.mark.parametrize(
    ("variant", "name", "limit", "value_text", "limit_text"),
    [
        ("cheap", "max_cost_per_verified_outcome_usd", 0.01, "costs $0.0101 ", "$0.0100"),
        ("close", "max_cost_per_verified_outcome_usd", 0.6, "costs $0.604 ", "$0.60"),
        ("close", "max_cost_per_verified_outcome_usd", 0.604, "costs $0.604001 ", "$0.604"),
        ("close", "min_quality", 0.8, "quality is 0.7996 ", "0.8"),
        ("close", "max_tokens_per_trial", 301_700, "takes 301,700.3 tokens", "301,700"),
        ("close", "max_unknown_effects", '"33.3%"', "33.33% of 3", "33.3%"),
        ("slow", "max_p95_seconds", 10, "is 10.04 s", "10"),
    ],
)
def test_failed_check_prints_value_apart_from_limit(run_gate, variant, name, limit, value_text, limit_text):
    report = run_gate(f"{name} = {limit}", variants=[variant])
    [check] = [check for check in report.variants[0].checks if check.name == name]
    assert check.status == "fail" and value_text in check.reason and check.reason.endswith(f"({name} is {limit_text})")


@pytest.mark.parametrize("report_format", ["table", "markdown", "html", "junit"])
def test_every_format_shows_small_amounts_to_three_digits(run_gate, report_format):
    report = run_gate("max_cost_per_verified_outcome_usd = 0.01", variants=["cheap"])
    assert set(re.findall(r"\$(0\.01\d*)", render_report(report, report_format))) == {"0.0101", "0.0100"}


def test_usage_limit_prints_spend_apart_from_limit():
    assert UsageLimit(cost_usd=5).describe_violation([Usage(cost_usd=5.002)]) == "spent $5.002, with a limit of $5.00"


def test_cost_ratio_bound_prints_apart_from_one():
    assert format_ratio(Ratio(ratio=1.02, low=1.001, high=1.04)) == "1.02x (95%: 1.001x to 1.04x)"


@given(st.integers(0, 10**5), st.integers(0, 9), st.integers(-9, 9), st.integers(2, 11))
def test_printed_value_compares_with_limit_as_the_value_does(limit_digits, limit_scale, offset, offset_scale):
    limit = Decimal(limit_digits).scaleb(-2 - limit_scale)
    value = abs(limit + Decimal(offset).scaleb(-offset_scale))
    formatters = [
        (formatting.format_usd, 1),
        (formatting.format_percent, 100),
        (formatting.format_percentage_points, 100),
    ]
    for format_value, scale in [*formatters, (partial(formatting.format_number, min_decimals=0), 1)]:
        texts = (format_value(float(number), float(limit)) for number in (value, limit))
        printed_value, printed_limit = (Decimal(re.sub("[$,%]", "", text)) / scale for text in texts)
        assert (printed_limit, printed_value.compare(limit)) == (limit, value.compare(limit))
