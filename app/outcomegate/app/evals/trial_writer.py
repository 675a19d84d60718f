"""Converts a finished trial into what is stored: a root span around the agent's spans, and the graders' evidence."""

import json
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime

from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, Status

from outcomegate.app.evals.attempt import RunContext
from outcomegate.app.evals.cases import RUNNER_VERIFIER_NAME, Task, compute_digest
from outcomegate.app.evals.environment import ENVIRONMENT_ATTRIBUTE, build_trial_attributes, compute_root_span_ids
from outcomegate.app.evals.graders import grade_trajectory
from outcomegate.app.evals.journal import DIFF_FILE, STDOUT_FILE, Trial
from outcomegate.app.evals.processes import read_excerpt
from outcomegate.app.evals.schema import TrajectoryGrader
from outcomegate.app.evals.scoring.trial_ids import INTERRUPTED_ENVIRONMENT_SUFFIX, RUN_FILES_ATTRIBUTE
from outcomegate.app.evals.scoring.triggers import TriggerResult
from outcomegate.app.evals.scoring.usage import TrialTelemetry
from outcomegate.semconv.attributes import COMPLETION
from outcomegate.semconv.evidence import Evidence

_TRIGGER_VERIFIER_NAME = "routing"
_PROGRESS_VERIFIER_NAME = "folder"
_MAX_EXCERPT_BYTES = 16_000
_ROOT_SPAN_MARGIN_NS = 1000


def apply_telemetry(task: Task, trial: Trial, telemetry: TrialTelemetry | None, *, agent_has_telemetry: bool) -> None:
    """Update `trial` with the usage and grades that depend on `telemetry`, and advance it to `concluded`.

    `agent_has_telemetry` is whether any trial of the run sent telemetry.
    """
    if task.is_trigger:
        trial.routing = TriggerResult(
            trial_id=trial.id,
            prompt=task.prompt,
            expected=task.expected_skills,
            forbidden=task.forbidden_skills,
            fired=telemetry.skills if telemetry else [],
            is_complete=trial.ending == "declared" and agent_has_telemetry,
        )
    if telemetry:
        trial.usage, trial.service = telemetry.to_usage(), telemetry.service
        # The outermost span determines the trial's environment, and the last span its completion. The root span must
        # be both, even if the agent's clock is skewed.
        trial.start_ns = min(trial.start_ns, telemetry.start_ns - _ROOT_SPAN_MARGIN_NS)
        trial.end_ns = max(trial.end_ns, telemetry.end_ns + _ROOT_SPAN_MARGIN_NS)
        if trial.ending == "declared" and (violation := task.usage_limit.describe_violation([telemetry])):
            trial.ending, trial.reason = "abandoned", violation
    for grader in task.graders:
        if isinstance(grader, TrajectoryGrader):
            trial.grades[grader.name] = grade_trajectory(grader, telemetry.calls if telemetry else None)
    trial.stage = "concluded"


def build_root_span(context: RunContext, task: Task, trial: Trial, service: str) -> ResourceSpans:
    """Return the span that records the completion, prompt and output of `trial`, in a resource of `service`."""
    resource_attributes = build_trial_attributes(context.plan, task, trial) | {"service.name": service}
    if trial.ending == "interrupted":
        resource_attributes[ENVIRONMENT_ATTRIBUTE] = context.plan.environment + INTERRUPTED_ENVIRONMENT_SUFFIX
    trace_id, span_id = compute_root_span_ids(trial)
    span = Span(
        trace_id=trace_id, span_id=span_id, start_time_unix_nano=trial.start_ns, end_time_unix_nano=trial.end_ns
    )
    trial_directory = context.journal.ensure_trial_directory(trial)
    attributes = {RUN_FILES_ATTRIBUTE: str(trial_directory)}
    if trial.ending == "unprepared":
        # The agent never started. This span's parent is never written, so the trial's completion remains `open`.
        span.name, span.span_id, span.parent_span_id = f"setup {task.id}", span_id[::-1], span_id
    else:
        span.name, span.kind = f"invoke_agent {task.id}", Span.SPAN_KIND_CLIENT
        output_paths = [trial_directory / name for name in (STDOUT_FILE, DIFF_FILE)]
        excerpts = [read_excerpt(path, _MAX_EXCERPT_BYTES) for path in output_paths if path.exists()]
        attributes |= {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": "outcomegate run",
            "gen_ai.input.messages": _serialize_message("user", [task.prompt]),
            "gen_ai.output.messages": _serialize_message("assistant", excerpts),
            COMPLETION: "declared" if trial.ending == "declared" else "abandoned",
        }
    if trial.ending != "declared":
        span.status.code, span.status.message = Status.STATUS_CODE_ERROR, trial.reason.partition("\n")[0]
    span.attributes.extend(_to_key_values(attributes))
    return ResourceSpans(
        resource=Resource(attributes=_to_key_values(resource_attributes)),
        scope_spans=[ScopeSpans(scope=InstrumentationScope(name="outcomegate.evals"), spans=[span])],
    )


def build_evidence(task: Task, trial: Trial) -> Iterator[Evidence]:
    """Yield the progress, outcome and quality records of `trial`."""
    base_record = Evidence(trial_id=trial.id, observed_at=datetime.fromtimestamp(trial.end_ns / 1e9, UTC))
    for number, has_changed in enumerate(trial.windows, 1):
        status, window = "advanced" if has_changed else "stalled", f"{_PROGRESS_VERIFIER_NAME} {number}"
        yield base_record | Evidence(kind="progress", verifier=_PROGRESS_VERIFIER_NAME, window=window, status=status)
    if trial.routing:
        detail = f"fired: {', '.join(trial.routing.fired) or 'nothing'} ({trial.reason})"
        yield base_record | Evidence(verifier=_TRIGGER_VERIFIER_NAME, status=trial.routing.status, detail=detail)
    elif trial.ending != "declared":
        status = "failed" if trial.ending == "abandoned" else "unavailable"
        yield base_record | Evidence(verifier=RUNNER_VERIFIER_NAME, status=status, detail=trial.reason)
    else:
        yield from (base_record | record for record in _build_grader_evidence(task, trial))


def _build_grader_evidence(task: Task, trial: Trial) -> Iterator[Evidence]:
    for grader in task.graders:
        grade = trial.grades[grader.name]
        version = grade.version or compute_digest(grader.model_dump_json())
        base_record = Evidence(verifier=grader.name, verifier_version=version, detail=grade.detail)
        if grader.critical:
            yield base_record | Evidence(status=grade.status)
        if grader.type == "judge" or not grader.critical:
            binary_score = {"verified": 1.0, "failed": 0.0}.get(grade.status)
            yield base_record | Evidence(kind="quality", score=binary_score if grade.score is None else grade.score)


def _serialize_message(role: str, texts: list[str]) -> str:
    message = {"role": role, "parts": [{"type": "text", "content": text} for text in texts if text]}
    return json.dumps([message], ensure_ascii=False)


def _to_key_values(attributes: Mapping[str, str]) -> list[KeyValue]:
    return [KeyValue(key=key, value=AnyValue(string_value=value)) for key, value in attributes.items()]
