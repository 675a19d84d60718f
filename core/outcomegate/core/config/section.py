"""The base class and the shared field types of the policy's sections."""

from datetime import timedelta
from difflib import get_close_matches
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, model_validator

from outcomegate.core.time import parse_duration, parse_retention_period


class Section(BaseModel):
    """An immutable, strictly validated table of the policy. Each field has an attribute docstring."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        valid_keys = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in valid_keys:
                nearest_key = get_close_matches(str(key).lower(), valid_keys, 1, 0)[0]
                raise ValueError(f"unknown key {key!r}; the nearest valid one is {nearest_key!r}")
        return data


_AS_SECONDS = PlainSerializer(lambda duration: f"{duration.total_seconds():f}s")
Duration = Annotated[timedelta, BeforeValidator(parse_duration), _AS_SECONDS]
RetentionPeriod = Annotated[timedelta, BeforeValidator(parse_retention_period), _AS_SECONDS]
Text = Annotated[str, Field(min_length=1)]
Amount = Annotated[float, Field(ge=0)]
Ratio = Annotated[float, Field(ge=0, le=1)]
