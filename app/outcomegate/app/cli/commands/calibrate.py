"""The `calibrate` command."""

from typing import Annotated

from typer import Argument, Option

from outcomegate.app.cli.connection import connect_backend
from outcomegate.app.cli.options import (
    ConfigOption,
    DbOption,
    EnvironmentOption,
    OutputOption,
    ServiceOption,
    SinceOption,
    TextFormatOption,
    UntilOption,
    UrlOption,
    VariantsOption,
    build_selection,
)
from outcomegate.app.cli.output import write_output
from outcomegate.core.errors import UserError


def calibrate_judge(
    judge: Annotated[str, Argument(help="Name of the grader to calibrate.")],
    against: Annotated[str, Option(metavar="NAME", help="Grader or verifier whose labels are the reference.")],
    threshold: Annotated[
        float, Option(min=0, max=1, help="Minimum score that counts as a pass, for records without a verdict.")
    ] = 0.7,
    variants: VariantsOption = None,
    service: ServiceOption = None,
    environment: EnvironmentOption = None,
    since: SinceOption = None,
    until: UntilOption = None,
    output_format: TextFormatOption = "table",
    output: OutputOption = None,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Measure a judge's agreement with another grader.

    Reports the agreement rate and Cohen's kappa over the trials that both have labelled.
    """
    from outcomegate.app.evals.operations import CALIBRATE
    from outcomegate.app.evals.scoring.calibration import CalibrationRequest, render_calibration

    if judge == against:
        raise UserError(f"--against ({against!r}) must differ from the judge")
    selection = build_selection(variants, service, environment, since, until)
    request = CalibrationRequest(judge=judge, against=against, threshold=threshold, selection=selection)
    with connect_backend(db, config, url) as backend:
        calibration = backend.run_operation(CALIBRATE, request)
    is_table = output_format == "table"
    write_output(render_calibration(calibration) if is_table else calibration.model_dump_json(indent=2) + "\n", output)
