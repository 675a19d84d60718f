"""Parses localized numbers: `1234.5`, `1.234,5`, `$1,234.50`, `85%`."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

DecimalSeparator = Literal["point", "comma"]

# Numbers whose value does not depend on the file's decimal separator. This excludes `1.234`.
CANONICAL_NUMBER_PATTERN = r"^(?:\d+|0\.\d+|\d+\.(?:\d\d?|\d{4,})|\d{4,}\.\d+)$"

_NOT_APPLICABLE = re.compile(
    r"#?n ?[./\\]? ?a\.?|<na>|nan|none|null|[-\u2013\u2014]+"
    r"|not[ _-](?:applicable|available|graded|scored)|un(?:graded|scored)",
    re.IGNORECASE,
)
_MAX_NUMBER_LENGTH = 100
_AMBIGUOUS_NUMBER = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_UNIT_PATTERNS = {"amount_usd": re.compile(r"^(?:US\$|\$|USD) ?| ?(?:\$|USD)$", re.I), "score": re.compile(r" ?%$")}
# The decimal separator and the thousands separator.
_SEPARATORS: dict[DecimalSeparator, tuple[str, str]] = {"point": (".", ","), "comma": (",", ".")}
_NUMBER_PATTERNS = {
    name: re.compile(
        rf"\+?(?:(?:\d+|[1-9]\d{{0,2}}(?:[ '\u2019{group}]\d{{3}})+)(?:[{decimal}]\d*)?|[{decimal}]\d+)"
        r"(?:[eE][+-]?\d{1,3})?",
        re.ASCII,
    )
    for name, (decimal, group) in _SEPARATORS.items()
}


def infer_decimal_separators(field: str, texts: Iterable[str]) -> set[DecimalSeparator]:
    """Return the decimal separators of those `texts` that parse in only one way."""
    candidates_per_text = (_parse_candidates(_strip_unit(field, text)) for text in texts)
    return {separator for candidates in candidates_per_text if len(candidates) == 1 for separator in candidates}


def parse_number(
    field: str, text: str, explicit: DecimalSeparator | None, inferred: DecimalSeparator | None
) -> float | None:
    """Return the number in `text`, or None for an alias of `n/a`. Raise `ValueError` if it is invalid or ambiguous.

    `explicit` is the value of `--decimal`, and `inferred` the separator of the file's other numbers. `1.234` is a
    fraction if `inferred` is its separator; it is 1234 only if `explicit` requires that.
    """
    if _NOT_APPLICABLE.fullmatch(unicodedata.normalize("NFKC", text)):
        return None
    digits = _strip_unit(field, text)
    candidates = _parse_candidates(digits)
    if not candidates:
        raise ValueError("it must be a number, and not below 0")
    is_percentage = field == "score" and text.endswith("%")
    if _AMBIGUOUS_NUMBER.fullmatch(digits):
        separator: DecimalSeparator = "point" if "." in digits else "comma"
        if field != "score" and not explicit and inferred != separator:
            raise ValueError(
                f"it could be {min(candidates.values())} or {max(candidates.values())}; "
                "specify the decimal separator with --decimal point or --decimal comma"
            )
        return float(
            candidates[explicit if explicit and field != "score" else separator] / (100 if is_percentage else 1)
        )
    return float(next(iter(candidates.values())) / (100 if is_percentage else 1))


def format_number(number: float) -> str:
    """Return text that `parse_number` parses as `number` under either decimal separator."""
    text = str(number)
    return f"{text}0" if _AMBIGUOUS_NUMBER.fullmatch(text) else text


def cast_to_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Return the column as strings, with floats made unambiguous as in `format_number`."""
    texts = column.cast(pa.string())
    if column.type != pa.float64():
        return texts
    return pc.replace_substring_regex(texts, f"^({_AMBIGUOUS_NUMBER.pattern})$", r"\10")


def _strip_unit(field: str, text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    return _UNIT_PATTERNS[field].sub("", text, 1) if field in _UNIT_PATTERNS else text


def _parse_candidates(digits: str) -> dict[DecimalSeparator, Decimal]:
    """Return the value of `digits` under each decimal separator for which it is valid."""
    return {
        name: Decimal(re.sub(f"[ '\u2019{group}]", "", digits).replace(decimal, "."))
        for name, (decimal, group) in _SEPARATORS.items()
        if len(digits) <= _MAX_NUMBER_LENGTH and _NUMBER_PATTERNS[name].fullmatch(digits)
    }
