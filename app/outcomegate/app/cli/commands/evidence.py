"""The `evidence add` command."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from outcomegate.app.cli.connection import connect_backend
from outcomegate.app.cli.options import ConfigOption, DbOption, UrlOption
from outcomegate.app.cli.output import print_status
from outcomegate.core.errors import UserError
from outcomegate.semconv.evidence import FIELDS

if TYPE_CHECKING:
    from outcomegate.collector.evidence.fields import ColumnMapping

_MAX_REPORTED_COLUMNS = 20


def add_evidence(
    files: Annotated[
        list[Path], Argument(help="JSON Lines, JSON, CSV, .xlsx or JUnit XML files; - reads standard input.")
    ],
    column_assignments: Annotated[
        list[str] | None,
        Option("--map", metavar="FIELD=COLUMN", help="Read the evidence field FIELD from COLUMN. May be repeated."),
    ] = None,
    default_assignments: Annotated[
        list[str] | None,
        Option("--set", metavar="FIELD=VALUE", help="Use VALUE for records that have no FIELD. May be repeated."),
    ] = None,
    trial: Annotated[
        str | None, Option("--trial", "--trial-id", metavar="ID", help="Trial id for records that have none.")
    ] = None,
    verifier: Annotated[str | None, Option(metavar="NAME", help="Verifier name for records that have none.")] = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None,
        Option(help="Order of day and month in ambiguous dates such as 03/04/2027."),
    ] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, Option(help="Decimal separator of ambiguous numbers such as 1.234.")
    ] = None,
    encoding: Annotated[
        str | None, Option(help="Encoding of files that are not UTF-8 and have no byte-order mark, such as cp1252.")
    ] = None,
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="Worksheet to read, if a workbook has evidence in several.")
    ] = None,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Add evidence records from files.

    If any record is invalid, none is added. Records that are already stored are skipped.
    """
    import pyarrow as pa

    from outcomegate.collector.evidence.fields import ColumnMapping
    from outcomegate.collector.evidence.files import read_evidence
    from outcomegate.collector.evidence.validation import Notation

    if encoding:
        _validate_encoding(encoding)
    columns = _parse_assignments("--map", column_assignments or [])
    defaults = _parse_assignments("--set", default_assignments or [])
    defaults |= {field: value for field, value in (("trial_id", trial), ("verifier", verifier)) if value}
    tables = []
    for file in files:
        mapping = ColumnMapping(columns)
        try:
            table = read_evidence(_read_file(file), mapping, defaults, Notation(dates, decimal), encoding, sheet)
        except UserError as error:
            raise UserError(f"{file}: {error}. Nothing was added.") from None
        _print_ignored_input(file, mapping)
        if not len(table):
            print_status(f"{file}: contains no records")
        tables.append(table)
    records = pa.concat_tables(tables)
    with connect_backend(db, config, url, create=True) as backend:
        added_count = backend.add_evidence(records)
    print_status(f"Evidence: {added_count:,} added, {len(records) - added_count:,} already stored.")


def _validate_encoding(encoding: str) -> None:
    try:
        "a".encode(encoding)
    except LookupError, ValueError:
        raise UserError(f"--encoding {encoding!r} is not a known text encoding; try cp1252 or shift_jis") from None


def _read_file(file: Path) -> bytes:
    """Return the content of `file` or standard input, up to one byte over the size limit, which the parser rejects."""
    from outcomegate.collector.evidence.fields import MAX_FILE_BYTES, check_file_size

    is_stdin = str(file) == "-"
    if not is_stdin:
        check_file_size(file.stat().st_size)
    with nullcontext(sys.stdin.buffer) if is_stdin else file.open("rb") as stream:
        return stream.read(MAX_FILE_BYTES + 1)


def _parse_assignments(option: str, assignments: list[str]) -> dict[str, str]:
    """Return the `FIELD=...` `assignments` of `option`, keyed by evidence field."""
    from outcomegate.collector.evidence.fields import find_field

    values: dict[str, str] = {}
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        if option == "--map" and not find_field(name):  # The reverse order, COLUMN=FIELD, is unambiguous here.
            name, value = value, name
        if not (field := find_field(name)) or not value.strip():
            raise UserError(f"{option} {assignment!r}: expected FIELD=..., where FIELD is one of {', '.join(FIELDS)}")
        if values.setdefault(field, value) != value:
            raise UserError(f"{option} sets {field} twice, to {values[field]!r} and {value!r}")
    return values


def _print_ignored_input(file: Path, mapping: ColumnMapping) -> None:
    if mapping.ignored_columns:
        names = ", ".join(map(repr, sorted(mapping.ignored_columns)[:_MAX_REPORTED_COLUMNS]))
        print_status(f"{file}: ignored columns that are not evidence fields: {names}")
    if mapping.ignored_sheets:
        names = ", ".join(map(repr, mapping.ignored_sheets))
        print_status(f"{file}: ignored sheets that are hidden or have no evidence header: {names}")
