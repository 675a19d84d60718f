"""Agent-side helpers that identify trials and report their completion and tool calls. Requires only OpenTelemetry."""

import json
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span, TracerProvider

from outcomegate.sdk import attributes
from outcomegate.sdk.propagation import Trial, activate_trial, get_current_trial

__all__ = ["Trial", "abandon", "declare", "deny", "set_idempotency_key", "tool_call", "trial", "wait"]


@contextmanager
def trial(
    trial_id: str | None = None,
    *,
    task_id: str | None = None,
    variant: str | None = None,
    tracer_provider: TracerProvider | None = None,
) -> Iterator[Trial]:
    """Yield a trial, one attempt at one task. Its id, `task_id` and `variant` are set on every span started inside it.

    That includes spans of asyncio tasks and threads started inside it. `trial_id` defaults to the resource's trial id,
    or else to a random one. Pass the same `trial_id` to resume a trial after `wait`.
    """
    provider = tracer_provider or trace.get_tracer_provider()
    if trial_id is None:
        resource = getattr(provider, "resource", None)
        trial_id = (resource and resource.attributes.get(attributes.TRIAL_ID)) or uuid.uuid4().hex
    identifiers = {attributes.TRIAL_ID: trial_id, attributes.TASK_ID: task_id, attributes.VARIANT: variant}
    names = {key: str(value) for key, value in identifiers.items() if value is not None}
    tracer = provider.get_tracer(__name__)
    with (
        tracer.start_as_current_span("trial", attributes=names) as span,
        activate_trial(Trial(str(trial_id), span, names, tracer), provider) as current_trial,
    ):
        try:
            yield current_trial
        except BaseException as error:
            # OpenTelemetry sets the error status only for an Exception, so a cancelled trial would count as declared.
            is_clean_exit = isinstance(error, SystemExit) and not error.code
            if not isinstance(error, Exception) and not is_clean_exit:
                span.set_status(trace.StatusCode.ERROR, type(error).__name__)
                if not current_trial.completion:
                    _set_completion(current_trial, "abandoned")
            raise


def declare() -> None:
    """Report that the current trial's task is complete. This is a claim: only evidence verifies it."""
    _set_completion(get_current_trial(), "declared")


def abandon() -> None:
    """Report that the agent has abandoned the current trial's task."""
    _set_completion(get_current_trial(), "abandoned")


def wait(owner: str | None = None, deadline: datetime | timedelta | None = None) -> None:
    """Report that the current trial waits for `owner`. It is abandoned after `deadline` (local time if naive)."""
    if isinstance(deadline, timedelta):
        deadline = datetime.now(UTC) + deadline
    wait_attributes = {
        attributes.WAIT_OWNER: owner,
        attributes.WAIT_DEADLINE: deadline and deadline.astimezone(UTC).isoformat(),
    }
    _set_completion(get_current_trial(), "waiting").set_attributes(
        {key: value for key, value in wait_attributes.items() if value}
    )


@contextmanager
def tool_call(name: str, arguments: Mapping[str, Any] | None = None, *, call_id: str | None = None) -> Iterator[Span]:
    """Yield a span for a call of the tool `name`, if no framework creates one. Verifiers bind `arguments` by name."""
    span_attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": call_id,
        "gen_ai.tool.call.arguments": None if arguments is None else json.dumps(dict(arguments), default=str),
    }
    tracer = current_trial.tracer if (current_trial := get_current_trial()) else trace.get_tracer(__name__)
    with tracer.start_as_current_span(
        f"execute_tool {name}", attributes={key: value for key, value in span_attributes.items() if value}
    ) as span:
        yield span


def deny(span: Span | None = None) -> None:
    """Report that the tool call of `span`, by default the current span, was denied and did not run."""
    (span or trace.get_current_span()).set_attribute(attributes.TOOL_DECISION, "denied")


def set_idempotency_key(key: str, span: Span | None = None) -> None:
    """Set `key` on `span`, by default the current span. A trial's calls of one tool with one key are one effect."""
    (span or trace.get_current_span()).set_attribute(attributes.IDEMPOTENCY_KEY, str(key))


def _set_completion(current_trial: Trial | None, completion: str) -> Span:
    """Set `completion` on the trial's span, or on the current span if that is not recording. Return the span."""
    if current_trial:
        current_trial.completion = completion
    span = current_trial.span if current_trial and current_trial.span.is_recording() else trace.get_current_span()
    span.set_attribute(attributes.COMPLETION, completion)
    return span
