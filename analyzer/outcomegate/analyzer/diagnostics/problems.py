"""The problems that `doctor` reports: their severities, messages and fixes, and the queries that detect them."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.diagnostics.recent_spans import restrict_to_recent_spans
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.core.formatting import pluralize
from outcomegate.core.time import to_naive_utc

Severity = Literal["high", "medium", "low"]


class Problem(BaseModel):
    """One kind of problem with one `subject`, and its number of occurrences."""

    code: str
    severity: Severity
    """high: a metric is wrong or unavailable. medium: the gate cannot pass. low: the report is less detailed."""
    subject: str | None
    """The model, tool, verifier or service concerned."""
    count: int
    problem: str
    fix: str
    trial_id: str | None
    """An example trial that has the problem."""


class Diagnosis(BaseModel):
    """The number of selected trials, and their problems in order of severity."""

    trials: int
    problems: list[Problem]


class _ProblemType(NamedTuple):
    severity: Severity
    count_noun: str
    message_template: str
    fix_template: str


# By code, most severe first. Templates may use {count}, {subject} and {detail}.
_PROBLEM_TYPES = {
    "no_trials": _ProblemType(
        "high", "span", "There is no trial among {count}.",
        "Point the agent's exporter at `outcomegate serve`. A trace is a trial once it has a GenAI span or an"
        " outcomegate.* attribute.",
    ),
    "rejected_items": _ProblemType(
        "high", "item", "The receiver has rejected {count} sent as {subject}, so trials may lack calls.",
        "The exporter's log has the reason. A span needs a trace id of 16 bytes and a span id of 8, neither all zero.",
    ),
    "sampled_traces": _ProblemType(
        "high", "trace", "The service {subject} samples only about {detail} of its traces, so trials are missing.",
        "Set OTEL_TRACES_SAMPLER=always_on, and send to Outcomegate from before any sampling in a Collector.",
    ),
    "mixed_variants": _ProblemType(
        "high", "trial", "Several variants share the id of {count}, so none of them is charged with it.",
        "Give each run a unique trial id, and put the case's name in outcomegate.task.id.",
    ),
    "lost_calls": _ProblemType(
        "high", "trial", "Model calls are missing from {count}, whose cost is therefore too low.",
        "Shut the tracer provider down before the agent exits, and instrument every client that calls a model.",
    ),
    "repeated_responses": _ProblemType(
        "high", "model call", "The response id of an earlier call recurs in {count}, each priced again.",
        "Unless a cache or a mock repeats ids, something exports calls twice: see the view `repeated_responses`.",
    ),
    "unpriced_model": _ProblemType(
        "high", "call", "The model {subject} has no price, so the cost of {count} is unknown.",
        "Add it to [[prices]] or [model_aliases]. That applies to the calls already stored.",
    ),
    "missing_usage": _ProblemType(
        "high", "call", "There are no token counts for {count} to {subject}, so the cost is unknown.",
        'For streaming, request usage (stream_options={{"include_usage": true}}). Or add `cost` evidence.',
    ),
    "no_model_calls": _ProblemType(
        "high", "trial", "No model call is recorded for {count}, so the cost is unknown.",
        "Instrument the model client, or add `cost` evidence with the item `model`.",
    ),
    "no_verdict": _ProblemType(
        "high", "trial", "No verifier has checked {count} that declared completion.",
        "Add a [[verifiers]] entry without `tool` and run `outcomegate verify`, or use `outcomegate evidence add`.",
    ),
    "stale_verdicts": _ProblemType(
        "high", "record", "The verifier {subject} has {count} observed before the last attempt or trace started.",
        "Check again with `outcomegate verify`, or add a record with a later `observed_at`.",
    ),
    "unset_secret": _ProblemType(
        "medium", "variable", "The verifier {subject} cannot run here: {detail}.",
        "Set it wherever `outcomegate verify` or `outcomegate serve` runs.",
    ),
    "verifier_unavailable": _ProblemType(
        "medium", "check", "The verifier {subject} returned no verdict for {count}. Latest reason: {detail}",
        "Remove the cause and run `outcomegate verify`. Or resolve an effect with `outcomegate effects resolve`.",
    ),
    "unmatched_evidence": _ProblemType(
        "medium", "evidence record",
        "No single trial or call matches {count}: an id is wrong or ambiguous, or a trace never arrived.",
        "See `outcomegate effects unmatched`. Correct the ids, or use `outcomegate effects dismiss`.",
    ),
    "unclassified_tool": _ProblemType(
        "medium", "call", "The tool {subject} is not classified, so its effect is unknown for {count}.",
        "List it under [tools], in `read_only` or in `effect`.",
    ),
    "unverified_effects": _ProblemType(
        "medium", "effect", "No verifier has checked {count} of {subject}.",
        "Add a [[verifiers]] entry with this `tool` and run `outcomegate verify`, or add `effect` evidence.",
    ),
    "unobserved_calls": _ProblemType(
        "medium", "time", "The model requested {subject} {count}, and no span shows that it ran.",
        "Instrument the tool, as with outcomegate.sdk.tool_call. Else verify it, or list it as read-only.",
    ),
    "open_trials": _ProblemType(
        "medium", "trial", "The outermost span has not arrived for {count}.",
        "Unless it is still running, the agent crashed or did not flush: shut the tracer provider down before exit.",
    ),
    "overdue_waits": _ProblemType(
        "medium", "trial", "A wait has passed its deadline in {count}, which counts as abandoned.",
        "Contact the wait's owner, and resume the trial under the same id.",
    ),
    "double_instrumentation": _ProblemType(
        "low", "model call", "{subject} both record {count}. Each is counted once, provided that the duplicates match.",
        "Disable one of the instrumentations.",
    ),
    "copied_traces": _ProblemType(
        "low", "separate trace", "A second instrumentation duplicates a model call in {count}. It is counted once.",
        "Disable one of the instrumentations.",
    ),
    "no_task": _ProblemType(
        "low", "trial", "There is no task id for {count}, so no pass@k and no paired comparison.",
        "Set the attribute outcomegate.task.id, on a span or in OTEL_RESOURCE_ATTRIBUTES.",
    ),
    "no_variant": _ProblemType(
        "low", "trial", "There is no variant for {count}, so versions cannot be distinguished.",
        "Set service.version or outcomegate.variant in OTEL_RESOURCE_ATTRIBUTES.",
    ),
}  # fmt: skip


def diagnose_telemetry(session: Session, selection: Selection) -> Diagnosis:
    """Return the problems of the trials in `selection`, and leave `session` restricted to recent spans."""
    trials_query, parameters = selection.build_trials_query()
    trial_count = session.fetch_rows(f"select count(*) as count from ({trials_query})", parameters)[0]["count"]
    problems = [build_problem(**row) for row in _fetch_problem_rows(session, selection, trial_count)]
    return Diagnosis(trials=trial_count, problems=sort_by_severity(problems))


def build_problem(
    code: str, count: int, subject: str | None = None, detail: str | None = None, trial_id: str | None = None
) -> Problem:
    """Return the problem `code`, with `count`, `subject` and `detail` substituted into its message and fix."""
    problem_type = _PROBLEM_TYPES[code]
    template_values = {
        "count": pluralize(count, problem_type.count_noun),
        "subject": subject or "(unnamed)",
        "detail": detail or "not reported",
    }
    return Problem(
        code=code,
        severity=problem_type.severity,
        subject=subject,
        count=count,
        problem=problem_type.message_template.format_map(template_values),
        fix=problem_type.fix_template.format_map(template_values),
        trial_id=trial_id,
    )


def sort_by_severity(problems: list[Problem]) -> list[Problem]:
    """Return `problems` with the most severe code first, and within a code, the highest count."""
    codes = list(_PROBLEM_TYPES)
    return sorted(problems, key=lambda problem: (codes.index(problem.code), -problem.count, problem.subject or ""))


def _fetch_problem_rows(session: Session, selection: Selection, trial_count: int) -> Iterator[dict[str, Any]]:
    """Yield the keyword arguments of `build_problem` for each problem."""
    trials_query, parameters = selection.build_trials_query()
    since = to_naive_utc(selection.since) if selection.since else "-infinity"
    if not trial_count:
        yield from session.fetch_rows("select 'no_trials' as code, count(*) as count from spans")
    diagnostics_query = read_sql(__package__, "diagnostics", selected_trials=trials_query)
    yield from session.fetch_rows(diagnostics_query, parameters | {"since": since})
    restrict_to_recent_spans(session)
    yield from session.fetch_rows(read_sql(__package__, "sampling", selected_trials=trials_query), parameters)
    yield from session.fetch_rows(read_sql(__package__, "double_instrumentation"))
