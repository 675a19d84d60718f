"""The `effects` command and its subcommands `resolve`, `unmatched` and `dismiss`."""

from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option

from outcomegate.app.cli.connection import connect_backend
from outcomegate.app.cli.options import (
    ConfigOption,
    DbOption,
    EngineOption,
    EnvironmentOption,
    FromOption,
    OutputOption,
    RowFormatOption,
    ServiceOption,
    SinceOption,
    UntilOption,
    UrlOption,
    VariantsOption,
    build_selection,
)
from outcomegate.app.cli.output import print_status, write_output
from outcomegate.core.errors import UserError
from outcomegate.core.formatting import pluralize

if TYPE_CHECKING:
    import pyarrow as pa

_TABLE_COLUMNS = "effects.start_time, trial_id, tool, status, reason, attempts, duplicates, effect_id"
_UNMATCHED_EVIDENCE_QUERY = """
    select seq, observed_at, kind, trial_id, trace_id, span_id, tool_call_id, idempotency_key,
        status, count, verifier, detail, ambiguous
    from evidence where unmatched and {condition} order by seq"""

ByOption = Annotated[str, Option(help="Name of the person who made the decision. Stored in the evidence record.")]
WhyOption = Annotated[str, Option(help="Reason for the decision. Stored in the evidence record.")]


def list_effects(
    context: Context,
    status: Annotated[
        Literal["verified", "failed", "unknown", "denied"] | None, Option(help="List only effects with this status.")
    ] = None,
    variants: VariantsOption = None,
    service: ServiceOption = None,
    environment: EnvironmentOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    row_format: RowFormatOption = "table",
    output: OutputOption = None,
    exports: FromOption = None,
    engine: EngineOption = "duckdb",
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """List tool effects, or resolve them manually.

    Without a subcommand, lists the effects of the selected trials, oldest first, each with the reason for its status.
    The options of a subcommand follow its name.
    """
    if subcommand := context.invoked_subcommand:
        if db or config or url or exports or status or variants or service or environment or since or until:
            raise UserError(f"options must come after `{subcommand}`")
        return
    from outcomegate.analyzer.queries.result_formats import render_row_chunks, render_rows

    selection = build_selection(variants, service, environment, since, until)
    trials_query, parameters = selection.build_trials_query()
    is_table = row_format == "table"
    effects_query = f"""
        select {_TABLE_COLUMNS if is_table else "effects.*, variant"}
        from effects join ({trials_query}) using (trial_id)
        where status = coalesce($status, status) order by effects.start_time, effect_id"""
    untraced_query = _UNMATCHED_EVIDENCE_QUERY.format(
        condition=f"kind = 'effect' and {selection.build_window_condition('observed_at')}"
    )
    with connect_backend(db, config, url, exports=exports, engine=engine) as backend:
        effects = backend.run_sql(effects_query, parameters | {"status": status})
        untraced_effects = backend.run_sql(untraced_query) if is_table and not status else None
    if untraced_effects:
        heading = b"\nReported by a target system, and in no trace:\n"
        write_output(render_rows(effects, "table") + heading + _render_non_empty_columns(untraced_effects), output)
    else:
        write_output(render_row_chunks(effects, row_format), output)


def resolve_effect_manually(
    effect: Annotated[
        str, Argument(help="The effect_id, or a span id, tool call id or idempotency key that only this effect has.")
    ],
    status: Annotated[Literal["verified", "failed", "denied"], Option(help="Status to record for the effect.")],
    by: ByOption,
    why: WhyOption,
    count: Annotated[
        int | None, Option(min=1, help="Number of matching records in the target system. Requires --status verified.")
    ] = None,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Record the status of an effect manually.

    The decision is stored as evidence of the verifier `by-hand`. It cannot override another verifier's `failed`.
    """
    from outcomegate.app.verification.manual_resolution import resolve_effect

    with connect_backend(db, config, url) as backend:
        resolve_effect(backend, effect, status, by=by, why=why, count=count)
    print_status(f"The effect is now {status}.")


def list_unmatched_evidence(
    row_format: RowFormatOption = "table",
    output: OutputOption = None,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """List the evidence that matches no trial or tool call.

    This includes effects that a target system reports and no trace contains. Such evidence makes the gate inconclusive.
    """
    from outcomegate.analyzer.queries.result_formats import render_rows

    with connect_backend(db, config, url) as backend:
        rows = backend.run_sql(_UNMATCHED_EVIDENCE_QUERY.format(condition="true"))
    write_output(_render_non_empty_columns(rows) if row_format == "table" else render_rows(rows, row_format), output)


def dismiss_unmatched_evidence(
    by: ByOption,
    why: WhyOption,
    seqs: Annotated[
        list[int] | None, Argument(metavar="[SEQ]...", help="The seq of each record, as listed by `effects unmatched`.")
    ] = None,
    dismiss_all: Annotated[bool, Option("--all", help="Dismiss all evidence that is currently unmatched.")] = False,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Exclude unmatched evidence from the gate.

    The records remain in the store. Pass either SEQ values or --all.
    """
    from outcomegate.app.verification.manual_resolution import dismiss_evidence

    if bool(seqs) == dismiss_all:
        raise UserError("pass either the seq of each record, from `outcomegate effects unmatched`, or --all")
    with connect_backend(db, config, url) as backend:
        selected_seqs = seqs or backend.run_sql("select seq from evidence where unmatched")["seq"].to_pylist()
        dismiss_evidence(backend, selected_seqs, by=by, why=why)
    print_status(f"Dismissed {pluralize(len(set(selected_seqs)), 'record')}.")


def _render_non_empty_columns(rows: pa.Table) -> bytes:
    """Return `rows` as a text table without its all-null columns."""
    from outcomegate.analyzer.queries.result_formats import render_rows

    column_names = [name for name in rows.column_names if rows[name].null_count < len(rows)]
    return render_rows(rows.select(column_names or rows.column_names), "table")
