"""The `doctor` command."""

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from outcomegate.app.cli.options import (
    ConfigOption,
    DbOption,
    EnvironmentOption,
    OutputOption,
    ServiceOption,
    SinceOption,
    TextFormatOption,
    UrlOption,
    VariantsOption,
    build_selection,
)
from outcomegate.app.cli.output import write_output
from outcomegate.core.errors import UserError
from outcomegate.core.formatting import escape_control_characters, pluralize

if TYPE_CHECKING:
    from outcomegate.analyzer.diagnostics.problems import Diagnosis, Problem
    from outcomegate.core.config.loading import Policy


def list_problems(
    variants: VariantsOption = None,
    service: ServiceOption = None,
    environment: EnvironmentOption = None,
    since: SinceOption = None,
    output_format: TextFormatOption = "table",
    output: OutputOption = None,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """List problems in the telemetry, evidence and policy.

    Problems are sorted by severity, each with a fix and, where there is one, an example trial. Exits with 0 even if
    there are problems.
    """
    from outcomegate.analyzer.diagnostics.problems import sort_by_severity
    from outcomegate.app.backends.connect import Target, open_backend
    from outcomegate.app.backends.operations.diagnostics import DIAGNOSE

    selection = build_selection(variants, service, environment, since)
    target = Target(db, config, url)
    with open_backend(target) as backend:
        diagnosis = backend.run_operation(DIAGNOSE, selection)
    diagnosis.problems = sort_by_severity([*diagnosis.problems, *_find_unset_secrets(target.policy)])
    if output_format == "json":
        write_output(diagnosis.model_dump_json() + "\n", output)
    else:
        write_output("\n".join(map(escape_control_characters, _format_lines(diagnosis))) + "\n", output)


def _find_unset_secrets(policy: Policy) -> Iterator[Problem]:
    """Yield a problem for each verifier of `policy` that references a variable that is not set in this process."""
    from outcomegate.analyzer.diagnostics.problems import build_problem
    from outcomegate.core.config.secrets import expand_variables

    for verifier in policy.verifiers:
        try:
            expand_variables(verifier.model_dump_json(), "it")
        except UserError as error:
            yield build_problem("unset_secret", 1, verifier.name, str(error))


def _format_lines(diagnosis: Diagnosis) -> Iterator[str]:
    problem_count = len(diagnosis.problems)
    summary = f"{pluralize(problem_count, 'problem')}, worst first" if problem_count else "no problem found"
    yield f"{pluralize(diagnosis.trials, 'trial')}: {summary}."
    for problem in diagnosis.problems:
        yield ""
        yield f"{problem.severity:<8}{problem.problem}"
        yield f"{'':8}fix: {problem.fix}"
        if problem.trial_id:
            yield f"{'':8}see: outcomegate explain {shlex.quote(problem.trial_id)}"
