"""The `init` command."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from outcomegate.app.cli.options import DbOption, UrlOption
from outcomegate.app.cli.output import print_status, write_output
from outcomegate.app.runtime.output_files import check_output_path
from outcomegate.core.errors import UserError
from outcomegate.core.formatting import pluralize

if TYPE_CHECKING:
    from outcomegate.analyzer.diagnostics.telemetry_summary import TelemetrySummary


def write_starter_policy(
    config: Annotated[
        Path | None,
        Option(
            "--config",
            "--output",
            help="Path of the policy file to write; - writes to standard output. Default: OUTCOMEGATE_CONFIG, else"
            " ./outcomegate.toml.",
        ),
    ] = None,
    force: Annotated[bool, Option("--force", help="Overwrite the file if it exists.")] = False,
    db: DbOption = None,
    url: UrlOption = None,
) -> None:
    """Write a starter policy from the stored telemetry.

    The observed tools, unpriced models and a candidate trial key are written as comments, for you to review.
    """
    from outcomegate.analyzer.diagnostics.starter_policy import render_starter_policy
    from outcomegate.analyzer.diagnostics.telemetry_summary import TelemetrySummary
    from outcomegate.app.backends.connect import Target, open_backend
    from outcomegate.app.backends.operations.diagnostics import SUMMARIZE_TELEMETRY, TelemetrySummaryRequest
    from outcomegate.app.runtime.policy_source import DEFAULT_POLICY_FILE

    file = Path(config or os.environ.get("OUTCOMEGATE_CONFIG") or DEFAULT_POLICY_FILE)
    output = None if str(file) == "-" else file
    if output:
        check_output_path(output, Target(db).store_path)
        if not force and output.is_file():
            raise UserError(f"{output} exists: pass --force to overwrite it, or `--output -` to print a new policy")
    # An empty policy is used, so that the one being replaced does not affect the summary.
    target, summary = Target(db, Path(os.devnull), url), TelemetrySummary()
    if db or target.server_url or target.store_path.exists():
        with open_backend(target) as backend:
            summary = backend.run_operation(SUMMARIZE_TELEMETRY, TelemetrySummaryRequest())
    write_output(render_starter_policy(summary), output)
    if output:
        print_status(f"Wrote {output} from {pluralize(summary.trials, 'trial')}. To finish it:")
        print_status(_format_checklist(summary) + "Then: outcomegate verify && outcomegate gate")


def _format_checklist(summary: TelemetrySummary) -> str:
    items = [
        not summary.trials and "run your agent against `outcomegate serve`, then `outcomegate init --force`",
        summary.tools and f"list {pluralize(len(summary.tools), 'tool')} as read-only or as effects",
        summary.unpriced_models and f"set the price of {pluralize(len(summary.unpriced_models), 'model')}",
        summary.trial_key and "decide whether the suggested key identifies a trial",
        "add [[verifiers]] that query the systems that the agent writes to",
    ]
    return "".join(f"  - {item}\n" for item in items if item)
