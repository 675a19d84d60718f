"""Declarations of the options that several commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Context, Option

from outcomegate.app.runtime.output_files import check_output_path
from outcomegate.core.time import parse_time

if TYPE_CHECKING:
    from outcomegate.analyzer.gate.selection import Selection


def _validate_output_option(context: Context, output: Path | None) -> Path | None:
    """Reject an `output` that belongs to a store before the command runs. `--db` is eager, so it is already parsed."""
    if output:
        from outcomegate.app.backends.connect import Target

        check_output_path(Path(output), Target(context.params.get("db")).store_path)
    return output


# `Target` reads the environment variables, not Typer: an explicit --db must also override OUTCOMEGATE_URL.
DbOption = Annotated[
    Path | None, Option(is_eager=True, help="Path of the store. Default: OUTCOMEGATE_DB, else ./outcomegate.duckdb.")
]
ConfigOption = Annotated[
    Path | None,
    Option(
        help="Path of the policy file. Default: OUTCOMEGATE_CONFIG, else ./outcomegate.toml, else the server's policy,"
        " else outcomegate.toml in the store's directory."
    ),
]
UrlOption = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="Base URL of a remote server to use instead of a local store. Default: OUTCOMEGATE_URL, unless --db is"
        " set. The token is read from OUTCOMEGATE_TOKEN.",
    ),
]
OutputOption = Annotated[
    Path | None,
    Option(callback=_validate_output_option, help="Write the result to this file instead of standard output."),
]
TextFormatOption = Annotated[Literal["table", "json"], Option("--format", help="Output format.")]
RowFormatOption = Annotated[
    Literal["table", "csv", "json", "parquet"], Option("--format", help="Output format of the rows.")
]
VariantsOption = Annotated[
    list[str] | None, Option("--variant", metavar="NAME", help="Select only trials of this variant. May be repeated.")
]
ServiceOption = Annotated[str | None, Option(metavar="NAME", help="Select only trials of this service.")]
EnvironmentOption = Annotated[
    str | None, Option(metavar="NAME", help="Select only trials of this deployment environment.")
]
SinceOption = Annotated[
    str | None,
    Option(
        metavar="TIME",
        help="Select only trials that started at or after this time: an ISO 8601 date or time (UTC unless it has an"
        " offset), or a duration before now such as 24h.",
    ),
]
UntilOption = Annotated[
    str | None, Option(metavar="TIME", help="Select only trials that started before this time. Same format as --since.")
]
FromOption = Annotated[
    list[str] | None,
    Option(
        "--from",
        metavar="DIR",
        help="Read the exports in this directory or s3://BUCKET/PREFIX instead of a store. DIR@2027-01-30 or DIR@3d"
        " skips earlier days. May be repeated.",
    ),
]
EngineOption = Annotated[
    Literal["duckdb", "ray"],
    Option(help="Query engine for --from. ray connects to the cluster at RAY_ADDRESS, else starts a local one."),
]


def build_selection(
    variants: list[str] | None,
    service: str | None,
    environment: str | None,
    since: str | None,
    until: str | None = None,
    baseline: str | None = None,
) -> Selection:
    """Return the `Selection` for the values of the options with the same names."""
    from outcomegate.analyzer.gate.selection import Selection

    return Selection(
        variants=variants or [],
        service=service,
        environment=environment,
        since=parse_time(since),
        until=parse_time(until),
        baseline=baseline or None,
    )
