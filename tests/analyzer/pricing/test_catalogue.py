"""Compares the SQL models' costs with genai-prices over the whole catalogue."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from genai_prices import Usage, calc_price
from genai_prices.data import providers
from genai_prices.types import ClauseEquals, ClauseOr, ClauseStartsWith, TieredPrices

from tests.support.cases import ingest_llm_calls
from tests.support.otlp import EPOCH, build_chat_span

TIERS = {
    None: {},
    "default": {"service_tier": "default"},
    "flex": {"service_tier": "flex"},
    "priority": {"service_tier": "priority"},
    "fast": {"service_tier": "fast", "speed": "fast"},
    "batch": {"processing": "batch"},
}


def list_model_names(model):
    clauses = model.match.or_ if isinstance(model.match, ClauseOr) else [model.match]
    names = [clause.equals for clause in clauses if isinstance(clause, ClauseEquals)]
    names += [clause.starts_with for clause in clauses if isinstance(clause, ClauseStartsWith)]
    return [name for name in (model.id, *names) if model.is_match(name)]


def generate_call(random, model):
    """Return a random usage, time and service tier, often exactly at a boundary where the price of `model` changes."""
    conditions = [*(model.prices if isinstance(model.prices, list) else []), *(model.price_variants or [])]
    days = [day for condition in conditions if (day := getattr(condition.constraint, "start_date", None))]
    day = datetime.combine(random.choice([*days, EPOCH.date()]), datetime.min.time(), UTC)
    time = day + timedelta(minutes=30 * random.choice([0, random.randrange(48)]), seconds=random.choice([-1, 0]))
    rates = vars(model.get_prices(time)).values()
    tier_starts = [tier.start for rate in rates if isinstance(rate, TieredPrices) for tier in rate.tiers]
    input_tokens = random.choice([*tier_starts, random.randrange(1, 2_000_000)]) + random.randint(0, 1)
    read = random.randint(0, input_tokens)
    written = random.randint(0, input_tokens - read)
    output_tokens = random.randrange(50_000)
    usage = Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=random.randint(0, written),
        output_reasoning_tokens=random.randint(0, output_tokens),
    )
    return usage, time, random.choice(list(TIERS))


def build_span(provider, name, usage, time, tier):
    details = {
        "gen_ai.provider.name": provider.id,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens": usage.cache_write_1h_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.output_reasoning_tokens,
        "openai.response.service_tier": tier,
    }
    return build_chat_span(
        "", usage.input_tokens, usage.output_tokens, name, details, start=(time - EPOCH).total_seconds()
    )


def test_cost_matches_calc_price_for_every_catalogue_model(store):
    random = Random(1)
    cases = [
        (provider, name, *generate_call(random, model))
        for provider in providers
        for model in provider.models
        for name in list_model_names(model) * (3 if isinstance(model.prices, list) or model.price_variants else 1)
    ]
    mismatches = []
    rows = ingest_llm_calls(store, [build_span(*case) for case in cases])
    for (provider, name, usage, time, tier), row in zip(cases, rows, strict=True):
        price = calc_price(
            usage, name, provider_id=provider.id, genai_request_timestamp=time, price_context=TIERS[tier]
        )
        # An entry with no rate for tokens is deliberately unpriced, whereas the library returns zero.
        is_priced = price.total_price > 0 or price.model_price.input_mtok == 0 or price.model.id.endswith(":free")
        if row["cost_usd"] != (pytest.approx(float(price.total_price), rel=1e-9) if is_priced else None):
            mismatches.append(
                (provider.id, name, tier, str(time), row["cost_usd"], row["price_entry"], price.total_price)
            )
    assert len(cases) > 3000
    assert mismatches == []
