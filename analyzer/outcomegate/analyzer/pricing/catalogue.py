"""Reads rates from the catalogue that ships with genai-prices."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from itertools import pairwise, product

from genai_prices.types import ModelPrice, StartDateConstraint, TieredPrices, TimeOfDateConstraint

from outcomegate.analyzer.pricing.model_names import CatalogueEntry, find_entry
from outcomegate.analyzer.pricing.rate import SECONDS_PER_DAY, UNBOUNDED, Rate, to_midnight_ns


def get_catalogue_rates(provider_name: str, request_model: str, response_model: str, service_tier: str) -> list[Rate]:
    """Return the catalogue's rates for a call with these properties, or an empty list if it has no entry."""
    entry = find_entry(provider_name, request_model, response_model)
    return list(_generate_rates(entry, service_tier.lower())) if entry else []


def _generate_rates(entry: CatalogueEntry, service_tier: str) -> Iterator[Rate]:
    """Yield one rate for each range of dates, times of day and input sizes in which no price changes."""
    provider, model = entry
    # Providers use different keys for the tier. A reseller does not offer the first party's tiers.
    is_first_party = any(model is provider_model for provider_model in provider.models)
    context = dict.fromkeys(("service_tier", "speed", "processing"), service_tier) if is_first_party else {}
    date_boundaries, second_boundaries = _find_price_boundaries(entry, service_tier)
    for (from_ns, until_ns), (from_second, until_second) in product(
        pairwise(date_boundaries), pairwise(second_boundaries)
    ):
        timestamp = datetime.fromtimestamp(from_ns // 10**9, UTC) + timedelta(seconds=from_second)
        price = model.get_prices(timestamp, context)
        if price.input_mtok is None and price.requests_kcount is None and not model.id.endswith(":free"):
            continue
        name = f"{provider.id}/{model.id}" + (f" ({service_tier})" if price != model.get_prices(timestamp) else "")
        tier_starts = {
            tier.start for rate in vars(price).values() if isinstance(rate, TieredPrices) for tier in rate.tiers
        }
        for above, up_to in pairwise([-1, *sorted(tier_starts), UNBOUNDED]):
            ranges = (from_ns, until_ns, from_second, until_second, above, up_to)
            yield Rate("catalogue", name, *_get_unit_prices(price, up_to), *ranges)


def _find_price_boundaries(entry: CatalogueEntry, service_tier: str) -> tuple[list[int], list[int]]:
    """Return the timestamps in nanoseconds, and the seconds of the day, at which the price of `entry` can change."""
    model = entry.model
    constraints = [price.constraint for price in model.prices] if isinstance(model.prices, list) else []
    constraints += [
        variant.constraint for variant in model.price_variants or () if service_tier in variant.when.values()
    ]
    date_boundaries, second_boundaries = {0, UNBOUNDED}, {0, SECONDS_PER_DAY}
    for constraint in constraints:
        if isinstance(constraint, StartDateConstraint):
            date_boundaries.add(to_midnight_ns(constraint.start_date))
        elif isinstance(constraint, TimeOfDateConstraint):
            second_boundaries |= {_to_second_of_day(constraint.start_time), _to_second_of_day(constraint.end_time)}
    return sorted(date_boundaries), sorted(second_boundaries)


def _to_second_of_day(time_of_day: time) -> int:
    return int(datetime.combine(date(2000, 1, 1), time_of_day, time_of_day.tzinfo or UTC).timestamp()) % SECONDS_PER_DAY


def _get_unit_prices(price: ModelPrice, input_tokens: int) -> tuple[float, float, float, float, float, float, float]:
    """Return the prices in the field order of `Rate`. A token class without a rate gets that of its parent class."""

    def get_rate(key: str, default: float) -> float:
        value = getattr(price, key)
        if isinstance(value, TieredPrices):
            value = [value.base, *(tier.price for tier in value.tiers if input_tokens > tier.start)][-1]
        return default if value is None else float(value)

    input_rate, output_rate = get_rate("input_mtok", 0), get_rate("output_mtok", 0)
    cache_write_rate = get_rate("cache_write_mtok", input_rate)
    return (
        input_rate,
        output_rate,
        get_rate("cache_read_mtok", input_rate),
        cache_write_rate,
        get_rate("cache_write_1h_mtok", cache_write_rate),
        get_rate("output_reasoning_mtok", output_rate),
        get_rate("requests_kcount", 0) / 1000,
    )
