"""The `explain` command."""

from typing import Annotated

from typer import Argument

from outcomegate.app.cli.connection import connect_backend
from outcomegate.app.cli.options import ConfigOption, DbOption, TextFormatOption, UrlOption
from outcomegate.app.cli.output import write_output


def explain_trial(
    trial: Annotated[str, Argument(help="The trial id, or the id of one of the trial's traces.")],
    output_format: TextFormatOption = "table",
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Show the details of one trial.

    Prints its span tree, cost breakdown, effects and evidence, including superseded records.
    """
    from outcomegate.analyzer.reports.explanation import render_explanation
    from outcomegate.app.backends.operations.explain import EXPLAIN, ExplainRequest

    with connect_backend(db, config, url) as backend:
        explanation = backend.run_operation(EXPLAIN, ExplainRequest(name=trial))
    is_table = output_format == "table"
    write_output(render_explanation(explanation) if is_table else explanation.model_dump_json(indent=2) + "\n")
