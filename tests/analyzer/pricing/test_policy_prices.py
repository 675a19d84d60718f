"""Price precedence: the policy's price, then the reported cost, then the catalogue."""

import pytest
from pydantic import ValidationError

from tests.support.cases import ingest_llm_calls
from tests.support.harness import parse_policy
from tests.support.otlp import build_chat_span

POLICY = """
prices = [
    { model = "example", input = 2, output = 8 },
    { model = "example", input = 1, output = 4, since = 2026-06-03 },
    { model = "example", input = 0, output = 0, since = "2026-06-05", until = 2026-06-06 },
    { model = "example-0601", input = 7, output = 7 },
    { model = "cached", input = 2, output = 8, cache_read = 0.2, cache_write = 2.5, cache_write_1h = 4 },
    { model = "gpt-4o-mini", input = 1, output = 1, since = 2026-06-03, until = 2026-06-04 },
    { model = "launched", input = 1, output = 1, since = 2026-06-03 },
]
model_aliases = { prod = "example", chat-eu = "azure/gpt-4o", typo = "gpt-4o-mimi" }
"""
DAY, MILLION = 86400, 10**6
CACHE_READ, CACHE_WRITE = "gen_ai.usage.cache_read.input_tokens", "gen_ai.usage.cache_write.input_tokens"
CACHE_WRITE_1H = "anthropic.usage.cache_creation.ephemeral_1h_input_tokens"
RESPONSE_MODEL, REPORTED_COST = "gen_ai.response.model", "gen_ai.usage.cost.amount"
CACHED = {CACHE_READ: 500_000, CACHE_WRITE: 300_000, CACHE_WRITE_1H: 100_000}


def build_call(model, attributes=None, input_tokens=MILLION, output_tokens=0, start=0, **fields):
    return build_chat_span("", input_tokens, output_tokens, model, attributes, start=start, **fields)


CASES = {
    "both rates": (build_call("example", output_tokens=MILLION), 10, "policy", "example"),
    "the last second of the old price": (build_call("example", start=2 * DAY - 1), 2, "policy", "example"),
    "the first second of the new one": (build_call("example", start=2 * DAY), 1, "policy", "example"),
    "an explicit zero": (build_call("example", {REPORTED_COST: 3.0}, start=4 * DAY), 0, "policy", "example"),
    "after a temporary price ends": (build_call("example", start=5 * DAY), 1, "policy", "example"),
    "before its only price": (build_call("launched"), None, "unpriced", None),
    "the catalogue before a dated price": (build_call("gpt-4o-mini"), 0.15, "catalogue", "openai/gpt-4o-mini"),
    "a dated price over the catalogue": (build_call("gpt-4o-mini", start=2 * DAY), 1, "policy", "gpt-4o-mini"),
    "the catalogue after it": (build_call("gpt-4o-mini", start=3 * DAY), 0.15, "catalogue", "openai/gpt-4o-mini"),
    "the response model first": (build_call("example", {RESPONSE_MODEL: "example-0601"}), 7, "policy", "example-0601"),
    "else the request model": (build_call("example", {RESPONSE_MODEL: "example-0702"}), 2, "policy", "example"),
    "only the exact name": (build_call("example-mini"), None, "unpriced", None),
    "cache rates": (build_call("cached", CACHED), 0.2 * 2 + 0.5 * 0.2 + 0.2 * 2.5 + 0.1 * 4, "policy", "cached"),
    "missing cache rates": (build_call("example", CACHED), 2, "policy", "example"),
    "an alias of a policy price": (build_call("prod"), 2, "policy", "example"),
    "an alias of an entry": (build_call("chat-eu"), 2.5, "catalogue", "azure/gpt-4o"),
    "an alias of nothing": (build_call("typo", {RESPONSE_MODEL: "gpt-4o"}), None, "unpriced", None),
    "reported over the catalogue": (build_call("gpt-4o", {REPORTED_COST: 0.5}), 0.5, "reported", None),
    "a reported zero": (build_call("gpt-4o", {REPORTED_COST: 0.0}), 2.5, "catalogue", "openai/gpt-4o"),
    "reported without counts": (build_call("example", {REPORTED_COST: 0.5}, None, None), 0.5, "reported", None),
    "reported in euros": (
        build_call("other", {REPORTED_COST: 0.5, "gen_ai.usage.cost.currency": "EUR"}),
        None,
        "unpriced",
        None,
    ),
    "no output count": (build_call("example", output_tokens=None), None, "unpriced", None),
    "an embedding": (
        build_call("text-embedding-3-small", {"gen_ai.operation.name": "embeddings"}, output_tokens=None),
        *(0.02, "catalogue", "openai/text-embedding-3-small"),
    ),
    "an error": (build_call("example", None, None, None, error="429"), 0, "free", None),
    "an error that was billed": (build_call("example", error="content filter"), 2, "policy", "example"),
    "a timeout": (build_call("example", {"error.type": "APITimeoutError"}, None, None), None, "unpriced", None),
    "a cancellation": (build_call("example", None, None, None, error="CancelledError"), None, "unpriced", None),
    "one-hour cache writes": (
        build_call("claude-sonnet-4-5", {CACHE_WRITE: 100_000, CACHE_WRITE_1H: 100_000}, 100_000),
        *(0.60, "catalogue", "anthropic/claude-sonnet-4-5"),
    ),
    "up to the long-context tier": (
        build_call("claude-sonnet-4-5", None, 200_000, 1000),
        *(0.615, "catalogue", "anthropic/claude-sonnet-4-5"),
    ),
    "in the long-context tier": (
        build_call("claude-sonnet-4-5", {CACHE_WRITE: 100_000, CACHE_WRITE_1H: 100_000}, 300_000, 1000),
        *(0.2 * 6 + 0.1 * 12 + 0.0225, "catalogue", "anthropic/claude-sonnet-4-5"),
    ),
    "a service tier": (
        build_call("gpt-5-mini", {"openai.response.service_tier": "flex"}, start=200 * DAY),
        *(0.125, "catalogue", "openai/gpt-5-mini (flex)"),
    ),
}


@pytest.fixture(scope="module")
def rows(module_store):
    module_store.use_policy(POLICY)
    return dict(zip(CASES, ingest_llm_calls(module_store, [case[0] for case in CASES.values()]), strict=True))


@pytest.mark.parametrize("name", CASES)
def test_llm_call_has_expected_cost_source_and_entry(rows, name):
    _, usd, source, entry = CASES[name]
    assert [rows[name][column] for column in ("cost_usd", "cost_source", "price_entry")] == [
        pytest.approx(usd),
        source,
        entry,
    ]


def test_llm_call_lists_rates_only_if_priced_by_them(rows):
    columns = ["input_rate", "output_rate", "cache_read_rate", "cache_write_rate"]
    assert [rows["cache rates"][column] for column in columns] == [2, 8, 0.2, 2.5]
    assert [rows["reported over the catalogue"][column] for column in columns] == [None] * 4


@pytest.mark.parametrize(
    ("extra_settings", "message"),
    [
        ('since = "June"', "is not a day"),
        ("since = 2026-06-01T10:00:00", "is not a day"),
        ("since = 2026-06-02\nuntil = 2026-06-02", "must be after"),
        ('[[prices]]\nmodel = "a"\ninput = 2\noutput = 2', "two prices"),
        ('[model_aliases]\ngpt-4.1-eu = "a"', "needs quotes"),
        ('[model_aliases]\nprod = ""', "at least 1"),
    ],
)
def test_policy_rejects_invalid_or_conflicting_price(extra_settings, message):
    with pytest.raises(ValidationError, match=message):
        parse_policy(f'[[prices]]\nmodel = "a"\ninput = 1\noutput = 1\n{extra_settings}')
