"""The field types of the limits under `[gate]`."""

import math
import re
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Final, Literal

from pydantic import BeforeValidator

BASELINE: Final = "baseline"
"""The limit that means "not significantly worse than the baseline"."""


def parse_percentage(value: Any) -> float | None:
    """Return the ratio that `value` states, such as 0.001 for "0.1%", or None unless it is a percentage up to 100%."""
    match = re.fullmatch(r"\s*(\d+\.?\d*|\.\d+)\s*%\s*", value) if isinstance(value, str) else None
    return float(Decimal(match[1]) / 100) if match and float(match[1]) <= 100 else None


def _validate_count(value: Any, *, allows_percentage: bool = False) -> Any:
    if (type(value) is int and value >= 0) or (allows_percentage and parse_percentage(value) is not None):
        return value
    alternative = ', or a percentage such as "0.1%"' if allows_percentage else ""
    raise ValueError(f"{value!r} is not a whole number from 0 up{alternative}")


def _validate_rate(value: Any, *, allows_baseline: bool = False) -> Any:
    if (type(value) in (int, float) and 0 <= value <= 1) or (allows_baseline and value == BASELINE):
        return value
    if (ratio := parse_percentage(value)) is not None:
        return ratio
    alternative = f', or "{BASELINE}"' if allows_baseline else ""
    raise ValueError(
        f'{value!r} is not a number from 0 to 1 without quotes, or a percentage such as "95%"{alternative}'
    )


def _validate_budget(value: Any) -> Any:
    if (type(value) in (int, float) and 0 <= value < math.inf) or value == BASELINE:
        return value
    raise ValueError(f'{value!r} is not a number of dollars such as 0.60, or "{BASELINE}"')


FixedCount = Annotated[int, BeforeValidator(_validate_count)]
CountLimit = Annotated[int | str, BeforeValidator(partial(_validate_count, allows_percentage=True))]
FixedRate = Annotated[float, BeforeValidator(_validate_rate)]
RateLimit = Annotated[float | Literal["baseline"], BeforeValidator(partial(_validate_rate, allows_baseline=True))]
Budget = Annotated[float | Literal["baseline"], BeforeValidator(_validate_budget)]
