"""Parses timestamps in common formats, with their precision. A timestamp without a zone is UTC."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

DateOrder = Literal["day-first", "month-first"]

_ISO_DAY = r"^(?:19[7-9]\d|2[01]\d\d)-\d\d-\d\d"
_ISO_CLOCK = r"[T ]\d\d:\d\d:\d\d(?:\.\d{1,9})?"
# A pattern, the type that Arrow parses it to, and the length of its zone suffix.
_ISO_FORMATS = (
    (rf"{_ISO_DAY}{_ISO_CLOCK}Z$", pa.timestamp("ns", "UTC"), 1),
    (rf"{_ISO_DAY}{_ISO_CLOCK}[+-]\d\d:\d\d$", pa.timestamp("ns", "UTC"), 6),
    (rf"{_ISO_DAY}(?:{_ISO_CLOCK})?$", pa.timestamp("ns"), 0),
)
_ISO_LENGTH_BEFORE_FRACTION = len("2027-01-31T09:30:00.")

TIME_TYPE = pa.struct({"instant": pa.timestamp("us"), "margin": pa.duration("us")})
"""The Arrow type of `ParsedTime`."""
MAX_TIME = pa.scalar(253_402_300_800 * 10**6 - 1, pa.timestamp("us"))
"""The last microsecond of the year 9999."""
_UNKNOWN_ZONE_MARGIN = timedelta(hours=12)  # The westernmost zone is UTC-12.

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_FORMAT_HINT = "write it like 2027-01-31T09:30:00Z"
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:end]: n for n, name in enumerate(_MONTH_NAMES.split(), 1) for end in (3, 4, None)}
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_CLOCK = (
    r"(?:(?:t|,? |,? at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" ?(?:(?P<meridiem>[ap])\.?m\.?)?"
    r" ?(?P<utc>z|utc|gmt)? ?(?:(?P<sign>[+-])(?P<zone_hours>[01]?\d)(?::?(?P<zone_minutes>[0-5]\d))?(?: utc)?)?)?"
)
_DATE_FORMATS = [
    re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?{date}{_CLOCK}", re.ASCII)
    for date in (
        r"(?P<first_number>\d\d?)[/-](?P<second_number>\d\d?)[/-](?P<year>\d{4}|\d\d)",
        r"(?P<year>\d{4})[/.-](?P<month>\d\d?)[/.-](?P<day>\d\d?)",
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        rf"{_DAY}\.?[ /-](?P<month>[a-z]+)\.?,?[ /-](?P<year>\d{{4}})",
        rf"(?P<month>[a-z]+)\.? {_DAY},? (?P<year>\d{{4}})",
    )
]


class ParsedTime(NamedTuple):
    """`margin` is how much later than `instant` the text can mean, given its resolution and whether it has a zone."""

    instant: datetime
    margin: timedelta


def parse_iso_times(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a `TIME_TYPE` column with the result of `parse_time` for common ISO 8601 formats, and null otherwise."""
    times = pa.chunked_array([pa.nulls(len(column), TIME_TYPE)])
    for pattern, parsed_type, zone_length in _ISO_FORMATS:
        matches = pc.match_substring_regex(column, pattern)
        if not pc.any(matches).as_py():
            continue
        texts = pc.if_else(matches, column, None)
        with suppress(pa.ArrowInvalid):  # Such as 30 February, which `parse_time` will report.
            instants = texts.cast(parsed_type).cast(pa.timestamp("us"), safe=False)
            lengths = pc.binary_length(texts)
            distinct_lengths = lengths.unique().drop_null()
            margins = pa.array(
                [_get_iso_margin(length - zone_length, zone_length > 0) for length in distinct_lengths.to_pylist()]
            ).take(pc.index_in(lengths, distinct_lengths))
            times = pc.if_else(matches, pc.make_struct(instants, margins, field_names=TIME_TYPE.names), times)
        if times.null_count == column.null_count:
            break
    return times


def add_margins(instants: pa.ChunkedArray, margins: pa.ChunkedArray | pa.Array) -> pa.ChunkedArray:
    """Return the sums, limited to `MAX_TIME`."""
    return pc.min_element_wise(pc.add(instants, margins), MAX_TIME, skip_nulls=False)


def infer_date_order(texts: Iterable[str]) -> DateOrder | None:
    """Return the order of day and month if some `texts` require one order and none requires the other."""
    pairs = {(int(match[1]), int(match[2])) for text in texts if (match := re.match(r"(\d\d?)[/-](\d\d?)[/-]", text))}
    day_first, month_first = (any(pair[index] > 12 for pair in pairs) for index in (0, 1))
    return None if day_first == month_first else "day-first" if day_first else "month-first"


def parse_time(text: str, explicit_order: DateOrder | None, inferred_order: DateOrder | None) -> ParsedTime:
    """Return `text` as a UTC time with its margin. Raise `ValueError` if it is invalid or ambiguous.

    `explicit_order` is the value of `--dates`, and `inferred_order` the order of the file's other dates.
    """
    text = " ".join(unicodedata.normalize("NFKC", text).lower().split())
    try:
        time, margin = _parse_normalized_time(text, explicit_order, inferred_order)
        time = time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
    except OverflowError:
        raise ValueError(_FORMAT_HINT) from None
    if time < _EPOCH:
        raise ValueError("it is before 1970; leave it empty if the time is not known")
    return ParsedTime(time, margin)


def _parse_normalized_time(text: str, explicit_order: DateOrder | None, inferred_order: DateOrder | None) -> ParsedTime:
    for date_format in _DATE_FORMATS:
        if match := date_format.fullmatch(text):
            groups = match.groupdict("")
            clock_fields = sum(bool(groups[name]) for name in ("hour", "minute", "second"))
            margin = _get_margin(clock_fields, len(groups["fraction"]), bool(groups["utc"] or groups["sign"]))
            return ParsedTime(_build_datetime(groups, explicit_order, inferred_order), margin)
    # Unix time from 2001 to 2286, in seconds, milliseconds, microseconds or nanoseconds.
    if match := re.fullmatch(r"([1-9]\d{9})((?:\d{3}){0,3})(?:\.(\d+))?", text):
        fraction = match[2] + (match[3] or "")
        time = _EPOCH + timedelta(seconds=int(match[1]), microseconds=_parse_microseconds(fraction))
        return ParsedTime(time, _get_margin(3, len(fraction), has_zone=True))
    if re.fullmatch(r"\d{5}([.,]\d+)?", text):
        raise ValueError(f"it appears to be a spreadsheet's day number; format the cell as a date, or {_FORMAT_HINT}")
    if match := re.fullmatch(r"\d{8}(?:t(?=.)([\d:]*)(?:[.,](\d+))?.*)?", text):
        time, clock_digits = datetime.fromisoformat(text.upper()), (match[1] or "").replace(":", "")
        return ParsedTime(time, _get_margin(min(len(clock_digits) // 2, 3), len(match[2] or ""), bool(time.tzinfo)))
    if re.search(r"\d ?([ap]m )?[a-z]{2,4}t$", text):
        raise ValueError(f"a time zone abbreviation is ambiguous; use an offset such as +01:00, or {_FORMAT_HINT}")
    raise ValueError(_FORMAT_HINT)


def _build_datetime(
    groups: dict[str, str], explicit_order: DateOrder | None, inferred_order: DateOrder | None
) -> datetime:
    year = int(groups["year"])
    if len(groups["year"]) == 2:
        if not explicit_order:
            raise ValueError(
                f"a two-digit year is ambiguous; use --dates day-first or --dates month-first, or {_FORMAT_HINT}"
            )
        year += 2000
    if "first_number" in groups:
        day, month = _resolve_day_and_month(
            int(groups["first_number"]), int(groups["second_number"]), explicit_order or inferred_order
        )
    elif groups["month"].isdigit() or groups["month"] in _MONTHS:
        day, month = int(groups["day"]), _MONTHS.get(groups["month"]) or int(groups["month"])
    else:
        raise ValueError(f"{groups['month']!r} is not a month in English; {_FORMAT_HINT}")
    hour, minute, second, zone_hours, zone_minutes = (
        int(groups[name] or 0) for name in ("hour", "minute", "second", "zone_hours", "zone_minutes")
    )
    if groups["meridiem"]:
        if not 1 <= hour <= 12:
            raise ValueError("with AM or PM the hour must be from 1 to 12")
        hour = hour % 12 + 12 * (groups["meridiem"] == "p")
    offset = timedelta(hours=zone_hours, minutes=zone_minutes) * (-1 if groups["sign"] == "-" else 1)
    return datetime(year, month, day, hour, minute, second, _parse_microseconds(groups["fraction"]), UTC) - offset


def _resolve_day_and_month(first: int, second: int, order: DateOrder | None) -> tuple[int, int]:
    if not order and first != second and max(first, second) <= 12:
        raise ValueError(
            f"the order of day and month is ambiguous; use --dates day-first or month-first, or {_FORMAT_HINT}"
        )
    return (first, second) if order == "day-first" or (not order and first > 12) else (second, first)


def _get_margin(clock_fields: int, fraction_digits: int, has_zone: bool) -> timedelta:
    """Return the time's resolution plus its zone uncertainty. `clock_fields` counts hour, minute and second."""
    resolution: timedelta = timedelta(seconds=(86_400, 3600, 60, 1)[clock_fields]) / 10 ** min(fraction_digits, 6)
    return resolution if has_zone else resolution + _UNKNOWN_ZONE_MARGIN


def _get_iso_margin(length_without_zone: int, has_zone: bool) -> timedelta:
    clock_fields = 3 if length_without_zone > len("2027-01-31") else 0
    return _get_margin(clock_fields, max(length_without_zone - _ISO_LENGTH_BEFORE_FRACTION, 0), has_zone)


def _parse_microseconds(fraction: str) -> int:
    return int(fraction[:6].ljust(6, "0"))
