"""Validates evidence and normalizes each field, one column at a time.

Arrow casts the values that are in canonical form. Python parses the others, once per distinct value.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, get_args

import pyarrow as pa
import pyarrow.compute as pc

from outcomegate.collector.evidence.fields import NUMBER_LIMITS, SCHEMA, FieldColumns
from outcomegate.collector.evidence.numbers import (
    CANONICAL_NUMBER_PATTERN,
    DecimalSeparator,
    infer_decimal_separators,
    parse_number,
)
from outcomegate.collector.evidence.times import (
    MAX_TIME,
    TIME_TYPE,
    DateOrder,
    add_margins,
    infer_date_order,
    parse_iso_times,
    parse_time,
)
from outcomegate.core.errors import UserError
from outcomegate.semconv.evidence import STATUS_ALIASES, STATUSES, Completion, Kind

RowLocator = Callable[[int], str]
"""Maps a zero-based row index to its source location, such as "line 3"."""

WHITESPACE = " \t\r\n\0\u00a0\u200b\u202f\u3000\ufeff"
_NULL_STRING = pa.scalar(None, pa.string())


@dataclass(frozen=True)
class Notation:
    """The `--dates` and `--decimal` options, and the default decimal separator of the file's format."""

    dates: DateOrder | None = None
    decimal: DecimalSeparator | None = None
    default_decimal: DecimalSeparator = "point"


def validate_columns(
    columns: FieldColumns, record_count: int, locate_row: RowLocator, notation: Notation | None = None
) -> pa.Table:
    """Return `columns` as a table in `SCHEMA`, or raise `UserError` for the first invalid row."""
    validator = _Validator(columns, record_count, notation or Notation())
    table = validator.validate()
    if validator.errors:
        row, message = min(validator.errors, key=lambda error: error[0])
        raise UserError(f"{locate_row(row)}: {message}")
    return table


def trim_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return `column` without surrounding `WHITESPACE`, with null for empty strings."""
    if column.type != pa.string():
        return column
    column = pc.utf8_trim(column, WHITESPACE)
    is_empty = pc.equal(column, "")
    return pc.if_else(is_empty, _NULL_STRING, column) if pc.any(is_empty).as_py() else column


class _Validator:
    def __init__(self, columns: FieldColumns, record_count: int, notation: Notation) -> None:
        self.errors: list[tuple[int, str]] = []
        self._notation = notation
        self._has_status = pc.is_valid(columns.get("status", pa.nulls(record_count)))
        self._columns = {field.name: pa.chunked_array([pa.nulls(record_count, field.type)]) for field in SCHEMA}
        self._raw_columns = {
            field: trim_column(column) for field, column in columns.items() if column.null_count < record_count
        }
        self._columns |= self._raw_columns

    def validate(self) -> pa.Table:
        """Return the normalized table. It is valid only if `errors`, pairs of row index and message, is empty."""
        self._parse_column("kind", partial(_parse_choice, get_args(Kind)))
        self._columns["kind"] = self._columns["kind"].fill_null("outcome")
        self._parse_column("completion", partial(_parse_choice, get_args(Completion)))
        self._parse_column("item", lambda text: "model" if _normalize_keyword(text) == "model" else text)
        for field, digit_count in (("trace_id", 32), ("span_id", 16)):
            self._parse_column(
                field, partial(_parse_hex_id, digit_count), {f"^[0-9a-f]{{{digit_count}}}$": pa.string()}
            )
        self._parse_numbers()
        self._parse_times()
        self._check_required_fields()
        self._parse_statuses()
        return pa.table(self._columns, SCHEMA)

    def _parse_column(
        self, field: str, parse: Callable[[str], Any], fast_casts: dict[str, pa.DataType] | None = None
    ) -> None:
        """Convert a text column with `parse`. Values that match a pattern in `fast_casts` are cast to its type."""
        unparsed = self._raw_columns.get(field)
        if unparsed is None or unparsed.type != pa.string():
            return
        target_type = pa.float64() if field in NUMBER_LIMITS else SCHEMA.field(field).type
        cast_columns = []
        for pattern, cast_type in (fast_casts or {}).items():
            matches = pc.match_substring_regex(unparsed, pattern)
            with suppress(pa.ArrowInvalid):  # `parse` reports the invalid value.
                cast_columns.append(
                    pc.if_else(matches, unparsed, _NULL_STRING).cast(cast_type).cast(target_type, safe=False)
                )
                unparsed = pc.if_else(matches, _NULL_STRING, unparsed)
        self._columns[field] = pc.coalesce(
            *cast_columns, self._parse_distinct_values(field, unparsed, parse, target_type)
        )

    def _parse_distinct_values(
        self, field: str, column: pa.ChunkedArray, parse: Callable[[str], Any], target_type: pa.DataType
    ) -> pa.ChunkedArray:
        texts = column.unique().drop_null()
        values: list[Any] = [None] * len(texts)
        for index, text in enumerate(texts.to_pylist()):
            try:
                values[index] = parse(text)
            except ValueError as error:
                self._record_error(pc.equal(column, text), str(error), field)
                break
        return pc.take(pa.array(values, target_type), pc.index_in(column, texts))

    def _parse_numbers(self) -> None:
        separators: set[DecimalSeparator] = set()
        for field in NUMBER_LIMITS:
            if (column := self._columns[field]).type == pa.string():
                is_canonical = pc.match_substring_regex(column, CANONICAL_NUMBER_PATTERN)
                separators |= infer_decimal_separators(
                    field, column.filter(pc.invert(is_canonical)).unique().to_pylist()
                )
                if pc.any(pc.and_(is_canonical, pc.match_substring(column, "."))).as_py():
                    separators.add("point")
        inferred = None if len(separators) > 1 else next(iter(separators), self._notation.default_decimal)
        for field, maximum in NUMBER_LIMITS.items():
            parse = partial(parse_number, field, explicit=self._notation.decimal, inferred=inferred)
            self._parse_column(field, parse, {CANONICAL_NUMBER_PATTERN: pa.float64()})
            numbers = self._columns[field].cast(pa.float64(), safe=False)
            is_valid = pc.and_(pc.greater_equal(numbers, 0), pc.less_equal(numbers, maximum))
            if field == "count":
                is_valid = pc.and_(is_valid, pc.equal(pc.floor(numbers), numbers))
            self._record_error(
                pc.invert(is_valid), f"it must be a {'whole ' * (field == 'count')}number from 0 to {maximum:,}", field
            )
            self._columns[field] = pc.abs(pc.if_else(is_valid, numbers, None)).cast(SCHEMA.field(field).type)

    def _parse_times(self) -> None:
        column = self._columns["observed_at"]
        if column.type != pa.string():
            self._check_parsed_times()
            return
        times = parse_iso_times(column)
        unparsed = pc.if_else(pc.is_null(times), column, _NULL_STRING)
        inferred_order = infer_date_order(
            unparsed.filter(pc.match_substring_regex(unparsed, r"^\d\d?[/-]")).unique().to_pylist()
        )
        parse = partial(parse_time, explicit_order=self._notation.dates, inferred_order=inferred_order)
        times = pc.coalesce(times, self._parse_distinct_values("observed_at", unparsed, parse, TIME_TYPE))
        instants, margins = times.flatten()
        self._columns |= {"observed_at": instants, "latest_observed_at": add_margins(instants, margins)}

    def _check_parsed_times(self) -> None:
        """Check the ranges in a table that another process built. The writer infers a null `latest_observed_at`."""
        observed, latest = self._columns["observed_at"], self._columns["latest_observed_at"]
        is_outside = pc.or_(pc.less(observed.cast(pa.int64()), 0), pc.greater(observed, MAX_TIME))
        self._record_error(is_outside, "observed_at must be in the years 1970 to 9999")
        is_in_range = pc.and_(pc.less_equal(observed, latest), pc.less_equal(latest, MAX_TIME)).fill_null(False)
        self._record_error(
            pc.and_not(pc.is_valid(latest), is_in_range),
            "latest_observed_at must be from observed_at to the end of the year 9999",
        )

    def _check_required_fields(self) -> None:
        is_trial_record = pc.invert(pc.or_(self._is_kind("effect"), self._is_kind("dismissal")))
        for applies, fields, message in (
            (is_trial_record, ("trial_id", "trace_id"), "trial_id or trace_id is missing"),
            (
                self._is_kind("effect"),
                ("span_id", "tool_call_id", "idempotency_key"),
                "an effect record requires span_id, tool_call_id or idempotency_key",
            ),
            (self._is_kind("cost"), ("amount_usd",), "a cost record requires amount_usd"),
            (self._is_kind("cost"), ("item",), "a cost record requires item"),
            (self._is_kind("progress"), ("window", "observed_at"), "a progress record requires window"),
        ):
            self._record_error(
                reduce(pc.and_, (pc.is_null(self._columns[field]) for field in fields), applies), message
            )

    def _parse_statuses(self) -> None:
        raw_statuses = statuses = self._columns["status"]
        for kind in STATUSES.keys() & set(self._columns["kind"].unique().to_pylist()):
            is_kind = self._is_kind(kind)
            self._record_error(pc.and_not(is_kind, self._has_status), f"status is missing, which kind {kind} requires")
            texts = pc.if_else(is_kind, raw_statuses.fill_null(""), _NULL_STRING)
            statuses = pc.coalesce(
                self._parse_distinct_values("status", texts, partial(_parse_status, kind), pa.string()), statuses
            )
        self._columns["status"] = statuses
        has_no_match = pc.and_(self._is_kind("effect"), pc.equal(self._columns["count"], 0))
        self._record_error(
            pc.and_(has_no_match, pc.equal(statuses, "verified")), "an effect with a count of 0 cannot be verified"
        )

    def _is_kind(self, kind: str) -> pa.ChunkedArray:
        return pc.equal(self._columns["kind"], kind)

    def _record_error(self, is_invalid: pa.ChunkedArray, reason: str, field: str | None = None) -> None:
        if pc.any(is_invalid).as_py():
            row = pc.index(is_invalid, True).as_py()
            prefix = f"{field} is {str(self._raw_columns[field][row].as_py())[:80]!r}: " if field else ""
            self.errors.append((row, prefix + reason))


def _normalize_keyword(text: str) -> str:
    return unicodedata.normalize("NFKC", text).lower()


def _parse_choice(choices: tuple[str, ...], text: str) -> str:
    if (keyword := _normalize_keyword(text)) not in choices:
        raise ValueError(f"it must be one of {', '.join(choices)}")
    return keyword


def _parse_status(kind: str, text: str) -> str:
    aliases = {"": "stale"} if kind == "progress" else STATUS_ALIASES
    return _parse_choice(STATUSES[kind], aliases.get(_normalize_keyword(text), text))


def _parse_hex_id(digit_count: int, text: str) -> str:
    hex_text = text.lower().removeprefix("0x").replace("-", "")
    if not re.fullmatch(f"[0-9a-f]{{{digit_count}}}", hex_text):
        raise ValueError(f"it must be {digit_count} hex digits")
    return hex_text
