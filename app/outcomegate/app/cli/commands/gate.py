"""The `gate` command."""

from typing import Annotated

from typer import Exit, Option

from outcomegate.analyzer.reports.render import infer_report_format, render_report
from outcomegate.app.cli.connection import connect_backend
from outcomegate.app.cli.options import (
    ConfigOption,
    DbOption,
    EngineOption,
    EnvironmentOption,
    FromOption,
    OutputOption,
    ServiceOption,
    SinceOption,
    UntilOption,
    UrlOption,
    VariantsOption,
    build_selection,
)
from outcomegate.app.cli.output import VERDICT_EXIT_CODES, print_status, write_output
from outcomegate.core.report_formats import ReportFormat


def run_gate(
    variants: VariantsOption = None,
    service: ServiceOption = None,
    environment: EnvironmentOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    baseline: Annotated[
        str | None,
        Option(
            metavar="VARIANT",
            help="Compare the other variants with this one. Its verdict does not affect the overall verdict.",
        ),
    ] = None,
    report_format: Annotated[
        ReportFormat | None,
        Option("--format", help="Report format. Default: inferred from the extension of --output, else table."),
    ] = None,
    output: OutputOption = None,
    exports: FromOption = None,
    engine: EngineOption = "duckdb",
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Evaluate the release gate and print its report.

    Reports the five signals and a verdict for each variant. Exits with 0 for pass, 1 for fail, 3 for inconclusive and 2
    for an error.
    """
    from outcomegate.app.backends.operations.gate import GATE

    selection = build_selection(variants, service, environment, since, until, baseline)
    with connect_backend(db, config, url, exports=exports, engine=engine) as backend:
        report = backend.run_operation(GATE, selection)
    write_output(render_report(report, report_format or infer_report_format(output)), output)
    if output:
        print_status(f"Gate: {report.verdict}. The report is in {output}")
    raise Exit(VERDICT_EXIT_CODES[report.verdict])
