"""Builds the `model_rates` table from the policy's prices and the catalogue."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, fields, replace
from datetime import date
from importlib.metadata import version
from itertools import pairwise

import pyarrow as pa

from outcomegate.analyzer.pricing.rate import UNBOUNDED, Rate, to_midnight_ns
from outcomegate.core.config.prices import Price, PriceSettings

CATALOGUE_VERSION = f"genai-prices {version('genai-prices')}"


_ARROW_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64()}
_SCHEMA = pa.schema({"price_key": pa.string()} | {field.name: _ARROW_TYPES[field.type] for field in fields(Rate)})  # type: ignore[index]


def compute_pricing_fingerprint(pricing: PriceSettings) -> str:
    """Return a string that changes whenever `pricing`, the catalogue or this package does."""
    return version("outcomegate") + CATALOGUE_VERSION + pricing.model_dump_json(include=set(PriceSettings.model_fields))


def build_rates_table(price_keys: Iterable[str], pricing: PriceSettings) -> pa.Table:
    """Return the rates of `price_keys`. An unpriced key gets one row of nulls, so that it is not resolved again."""
    rows = [
        {"price_key": key, **row}
        for key in price_keys
        for row in [asdict(rate) for rate in _resolve_rates(pricing, *key.split("\x1f", 3))] or [{}]
    ]
    return pa.Table.from_pylist(rows, _SCHEMA)


def _resolve_rates(
    pricing: PriceSettings, provider: str, request_model: str, response_model: str, service_tier: str
) -> list[Rate]:
    """Return the policy's rates for a model, and the catalogue's for the dates on which none of those applies."""
    names = [response_model, request_model]
    alias = next((pricing.model_aliases[name] for name in names if name in pricing.model_aliases), None)
    latest_first = sorted(pricing.prices, key=lambda price: price.since or date.min, reverse=True)
    candidates = [_to_policy_rate(price) for name in (*names, alias) for price in latest_first if price.model == name]
    if not any((rate.from_ns, rate.until_ns) == (0, UNBOUNDED) for rate in candidates):
        from outcomegate.analyzer.pricing.catalogue import get_catalogue_rates  # Slow to import.

        if alias:
            candidates += get_catalogue_rates(provider, alias, "", service_tier) or get_catalogue_rates(
                "", alias, "", service_tier
            )
        else:
            candidates += get_catalogue_rates(provider, request_model, response_model, service_tier)
    return list(_remove_overlaps(candidates))


def _to_policy_rate(price: Price) -> Rate:
    cache_read = price.input if price.cache_read is None else price.cache_read
    cache_write = price.input if price.cache_write is None else price.cache_write
    cache_write_1h = cache_write if price.cache_write_1h is None else price.cache_write_1h
    rate = Rate("policy", price.model, price.input, price.output, cache_read, cache_write, cache_write_1h, price.output)
    return replace(
        rate, from_ns=to_midnight_ns(price.since or date.min), until_ns=to_midnight_ns(price.until or date.max)
    )


def _remove_overlaps(candidates: list[Rate]) -> Iterator[Rate]:
    """Yield, for each date range, the first applicable policy rate, or else all applicable catalogue rates."""
    for start, end in pairwise(sorted({boundary for rate in candidates for boundary in (rate.from_ns, rate.until_ns)})):
        applicable = [rate for rate in candidates if rate.from_ns <= start < rate.until_ns]
        for rate in applicable[:1] if applicable and applicable[0].source == "policy" else applicable:
            yield replace(rate, from_ns=start, until_ns=end)
