"""The `run` command."""

import os
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Exit, Option
from typer.core import TyperCommand

from outcomegate.analyzer.reports.render import render_report
from outcomegate.app.cli.options import ConfigOption, DbOption, OutputOption, UrlOption
from outcomegate.app.cli.output import VERDICT_EXIT_CODES, write_output
from outcomegate.app.cli.signals import install_stop_handler
from outcomegate.core.errors import UserError
from outcomegate.core.report_formats import ReportFormat

_AGENT_COMMAND_KEY = "outcomegate.agent"


class TrailingCommandParser(TyperCommand):
    """A command whose arguments after `--` are the agent's command line, not more positional arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Store the `args` after `--` in `ctx.meta`, and parse the others."""
        separator_index = args.index("--") if "--" in args else len(args)
        ctx.meta[_AGENT_COMMAND_KEY] = args[separator_index + 1 :]
        return super().parse_args(ctx, args[:separator_index])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Return the tokens of the usage line."""
        return ["[OPTIONS]", "CASE...", "--", "COMMAND..."]


def run_cases(
    context: Context,
    cases: Annotated[
        list[Path], Argument(metavar="CASE...", help="JSON or YAML case files, or directories that contain them.")
    ],
    variant: Annotated[str, Option(metavar="NAME", help="Variant name to record the trials under.")] = "default",
    baseline: Annotated[
        str | None,
        Option(
            metavar="VARIANT",
            help="Compare with this variant's latest run of each task, in the same store and environment.",
        ),
    ] = None,
    report_format: Annotated[ReportFormat, Option("--format", help="Report format.")] = "table",
    output: OutputOption = None,
    runs: Annotated[
        int | None, Option(min=1, max=10_000, help="Number of trials per case. Default: the case's `runs`.")
    ] = None,
    jobs: Annotated[int, Option("--jobs", "-j", min=1, max=256, help="Number of trials to run concurrently.")] = 1,
    resume: Annotated[
        bool, Option("--resume", help="Complete the latest run that has the same variant, cases and command.")
    ] = False,
    timeout: Annotated[
        float, Option(min=0.001, help="Timeout in seconds for a trial whose case has no `timeout_seconds`.")
    ] = 600,
    max_tokens: Annotated[int | None, Option(min=1, help="Stop the whole run at this total token count.")] = None,
    max_cost_usd: Annotated[
        float | None, Option(min=0, help="Stop the whole run at this total cost in US dollars.")
    ] = None,
    judge_url: Annotated[
        str | None,
        Option(
            metavar="URL",
            envvar="OUTCOMEGATE_JUDGE_URL",
            show_envvar=False,
            help="OpenAI-compatible base URL of the judge, such as http://localhost:11434/v1. Default:"
            " OUTCOMEGATE_JUDGE_URL. The API key is read from OUTCOMEGATE_JUDGE_KEY.",
        ),
    ] = None,
    judge_model: Annotated[
        str | None,
        Option(
            metavar="NAME",
            envvar="OUTCOMEGATE_JUDGE_MODEL",
            show_envvar=False,
            help="Model name of the judge. Default: OUTCOMEGATE_JUDGE_MODEL.",
        ),
    ] = None,
    environment: Annotated[
        str, Option(metavar="NAME", help="Environment to record the trials under, to separate them from production.")
    ] = "eval",
    service: Annotated[
        str | None,
        Option(
            metavar="NAME", help="Service to record the trials under. Default: the agent's service.name, else agent."
        ),
    ] = None,
    window: Annotated[float, Option(min=0.05, help="Length of a progress window in seconds.")] = 30,
    wait: Annotated[float, Option(min=0, max=3600, help="Seconds to wait for late spans after the agent exits.")] = 2,
    runs_dir: Annotated[
        Path | None, Option(help="Directory for transcripts and diffs. Default: the store's path followed by .runs.")
    ] = None,
    db: DbOption = None,
    config: ConfigOption = None,
    url: UrlOption = None,
) -> None:
    """Run evaluation cases against an agent.

    Runs COMMAND once for each trial, grades the trials and prints the gate report. The exit codes are those of `gate`.
    If a remote server requires a token for OTLP, the agent's token is read from OUTCOMEGATE_INGEST_TOKEN.
    """
    from outcomegate.app.backends.connect import Target
    from outcomegate.app.evals.cases import read_tasks
    from outcomegate.app.evals.judge import JudgeEndpoint
    from outcomegate.app.evals.plan import Plan
    from outcomegate.app.evals.scoring.usage import UsageLimit

    if not (agent_command := context.meta[_AGENT_COMMAND_KEY]):
        raise UserError("pass the agent's command after --, as in: outcomegate run cases.yaml -- python agent.py")
    if output and not output.parent.is_dir():
        raise UserError(f"--output: the directory {output.parent} does not exist")
    plan = Plan(
        tasks=[task.model_copy(update={"runs": runs or task.runs}) for task in read_tasks(cases)],
        command=agent_command,
        variant=variant,
        environment=environment,
        service=service,
        baseline=baseline,
        jobs=jobs,
        timeout_seconds=timeout,
        window_seconds=window,
        wait_seconds=wait,
        usage_limit=UsageLimit(tokens=max_tokens, cost_usd=max_cost_usd),
        judge=JudgeEndpoint(judge_url, judge_model, os.environ.get("OUTCOMEGATE_JUDGE_KEY", "").strip()),
        resume=resume,
    )
    # Imported after the plan is validated, so that an invalid case is reported without loading the server.
    from outcomegate.app.evals.runner import run_plan
    from outcomegate.app.server.serve import serve_on_free_ports

    stop_event = install_stop_handler(exit_on_second_signal=True)
    report = run_plan(plan, Target(db, config, url), runs_dir, stop_event, serve_on_free_ports)
    write_output(render_report(report, report_format), output)
    raise Exit(VERDICT_EXIT_CODES[report.verdict])
