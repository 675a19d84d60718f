"""`[[prices]]` and `[model_aliases]`: custom token rates and model names."""

from datetime import date
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from outcomegate.core.config.section import Amount, Section


def _parse_day(value: Any) -> date:
    try:
        return date.fromisoformat(str(value))
    except ValueError:
        raise ValueError(f"{str(value)!r} is not a day such as 2027-01-31") from None


def _validate_alias(value: Any) -> Any:
    if isinstance(value, dict):
        raise ValueError('a name with a dot needs quotes, as in "gpt-4.1-eu" = "gpt-4.1"')
    return value


Alias = Annotated[str, Field(min_length=1), BeforeValidator(_validate_alias)]
Day = Annotated[date, BeforeValidator(_parse_day)]
TokenRate = Annotated[Amount, Field(le=1e9)]


class Price(Section):
    """`[[prices]]`: the rates of one model, in US dollars per million tokens."""

    model: str = Field(min_length=1)
    """The exact model name. A call's response model is looked up first, then its request model."""
    input: TokenRate
    """US dollars per million input tokens that were neither read from nor written to the cache."""
    output: TokenRate
    """US dollars per million output tokens, including reasoning tokens."""
    cache_read: TokenRate | None = None
    """US dollars per million tokens read from the cache. Defaults to `input`."""
    cache_write: TokenRate | None = None
    """US dollars per million tokens written to the cache. Defaults to `input`."""
    cache_write_1h: TokenRate | None = None
    """US dollars per million tokens written to the one-hour cache. Defaults to `cache_write`."""
    since: Day | None = None
    """The first day, in UTC, on which the price applies. Where two prices of a model apply, the later `since` takes
    precedence.
    """
    until: Day | None = None
    """The first day, in UTC, on which the price no longer applies."""

    @model_validator(mode="after")
    def _validate_date_range(self) -> Self:
        if self.since and self.until and self.until <= self.since:
            raise ValueError(f"until ({self.until}) must be after since ({self.since})")
        return self


class PriceSettings(Section):
    """The top-level policy keys for prices."""

    prices: list[Price] = []
    """Custom model prices. They take precedence over reported costs and the catalogue."""
    model_aliases: dict[str, Alias] = {}
    """Maps a model name, such as a deployment's, to a model in `[[prices]]` or the catalogue."""

    @field_validator("prices")
    @classmethod
    def _reject_conflicting_prices(cls, prices: list[Price]) -> list[Price]:
        by_start: dict[tuple[str, date | None], Price] = {}
        for price in prices:
            if by_start.setdefault((price.model, price.since), price) != price:
                raise ValueError(f"{price.model!r} has two prices from the same day: set a different `since` for each")
        return prices
