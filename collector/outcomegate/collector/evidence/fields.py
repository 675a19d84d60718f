"""The evidence schema, its limits, and the mapping from column names or object keys to its fields."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

import pyarrow as pa

from outcomegate.core.errors import TooLargeError, UserError
from outcomegate.semconv.evidence import FIELDS

SCHEMA = pa.schema(
    dict.fromkeys(FIELDS, pa.string())
    | {"score": pa.float64(), "amount_usd": pa.float64(), "count": pa.int64(), "observed_at": pa.timestamp("us")}
    | {"latest_observed_at": pa.timestamp("us")}  # Derived from how `observed_at` is written; never an input field.
)
LATEST_OBSERVED_AT = "coalesce(latest_observed_at, infer_latest_observed_at(observed_at, detail)) as latest_observed_at"
"""SQL for that column, inferred for a record of store format 1. The macro is in `migrations/002.sql`."""
NUMBER_LIMITS = {"score": 1, "amount_usd": 10**9, "count": 10**9}
ID_FIELDS = ("trial_id", "trace_id", "span_id", "tool_call_id", "idempotency_key")
MAX_RECORDS = 5_000_000
MAX_FILE_BYTES = 512 * 2**20

# The raw values of each field. Null is an absent value, as opposed to an empty string.
FieldColumns = dict[str, pa.ChunkedArray]


def normalize_name(column_name: str) -> str:
    """Return `column_name` without case and punctuation, so that `Trial ID`, `trialId` and `trial_id` are equal."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", column_name).casefold())


_FIELD_BY_NAME = {normalize_name(field): field for field in FIELDS}


def find_field(name: str) -> str | None:
    """Return the evidence field that `name` denotes, or None."""
    return _FIELD_BY_NAME.get(normalize_name(name))


class ColumnMapping:
    """Maps one file's column names to evidence fields. `column_by_field` overrides a field's default column."""

    def __init__(self, column_by_field: Mapping[str, str] | None = None) -> None:
        self._column_by_field = column_by_field or {}
        self._field_by_name = {
            name: field for name, field in _FIELD_BY_NAME.items() if field not in self._column_by_field
        }
        self._field_by_name |= {
            normalize_name(column_name): field for field, column_name in self._column_by_field.items()
        }
        self.ignored_columns: set[str] = set()
        self.ignored_sheets: list[str] = []

    def get_field(self, column_name: str) -> str | None:
        """Return the field that `column_name` maps to, or None."""
        return self._field_by_name.get(normalize_name(column_name))

    def resolve_field(self, column_name: str) -> str | None:
        """Return the same as `get_field`, and add an unmapped `column_name` to `ignored_columns`."""
        if not (field := self.get_field(column_name)) and column_name.strip():
            self.ignored_columns.add(column_name.strip())
        return field

    def check_mapped_columns(self, present_fields: Iterable[str]) -> None:
        """Raise `UserError` if a field in `column_by_field` is not in `present_fields`."""
        for field in sorted(self._column_by_field.keys() - set(present_fields)):
            raise UserError(f"there is no column {self._column_by_field[field]!r} to read {field} from")


def check_file_size(size: int) -> None:
    """Raise `TooLargeError` if `size`, in bytes, exceeds `MAX_FILE_BYTES`."""
    if size > MAX_FILE_BYTES:
        raise TooLargeError(f"the file size exceeds the limit of {MAX_FILE_BYTES // 2**20} MiB; split the file")


def check_record_count(count: int) -> None:
    """Raise `TooLargeError` if `count` exceeds `MAX_RECORDS`."""
    if count > MAX_RECORDS:
        raise TooLargeError(f"the input exceeds the limit of {MAX_RECORDS:,} records; split it")
