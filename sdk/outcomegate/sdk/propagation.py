"""Sets the current trial's identifying attributes on every span that starts inside it.

asyncio propagates the OpenTelemetry context to tasks. Threads do not inherit it, so the first trial wraps
`Thread.start` and `ThreadPoolExecutor.submit`. Outside a trial, the wrappers have no effect.
"""

import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any
from weakref import WeakSet

from opentelemetry import context
from opentelemetry.sdk.trace import Span as RecordedSpan
from opentelemetry.sdk.trace import SpanProcessor
from opentelemetry.trace import Span, Tracer, TracerProvider

from outcomegate.sdk import attributes

_TRIAL_KEY = context.create_key("outcomegate.trial")
_install_lock = threading.Lock()
_instrumented_providers: WeakSet[TracerProvider] = WeakSet()


@dataclass
class Trial:
    """A running trial: its id, root span, identifying attributes (`names`), tracer and reported completion."""

    id: str
    span: Span
    names: Mapping[str, str]
    tracer: Tracer
    completion: str | None = None


def get_current_trial(trace_context: context.Context | None = None) -> Trial | None:
    """Return the trial in `trace_context`, by default the current context, or None outside a trial."""
    value = context.get_value(_TRIAL_KEY, trace_context)
    return value if isinstance(value, Trial) else None


@contextmanager
def activate_trial(trial: Trial, provider: TracerProvider) -> Iterator[Trial]:
    """Make `trial` current for the block, and set its attributes on the spans that `provider` starts in it."""
    with _install_lock:
        _instrument_threading()
        if not hasattr(provider, "add_span_processor"):
            warnings.warn("no OpenTelemetry tracer provider is set, so this trial is not recorded", stacklevel=5)
        elif provider not in _instrumented_providers:
            provider.add_span_processor(_TrialSpanProcessor())
            _instrumented_providers.add(provider)
    with _use_context(context.set_value(_TRIAL_KEY, trial)):
        yield trial


class _TrialSpanProcessor(SpanProcessor):
    def on_start(self, span: RecordedSpan, parent_context: context.Context | None = None) -> None:
        """Set the trial's attributes on `span`, unless it has a trial id, as the root of a nested trial does."""
        span_attributes = span.attributes or {}
        if (
            trial := get_current_trial(parent_context) or get_current_trial()
        ) and attributes.TRIAL_ID not in span_attributes:
            span.set_attributes({key: value for key, value in trial.names.items() if key not in span_attributes})


@contextmanager
def _use_context(trace_context: context.Context) -> Iterator[None]:
    token = context.attach(trace_context)
    try:
        yield
    finally:
        context.detach(token)


def _bind_context(function: Callable[..., Any]) -> Callable[..., Any]:
    captured_context = context.get_current()

    def run_in_context(*arguments: Any, **keywords: Any) -> Any:
        with _use_context(captured_context):
            return function(*arguments, **keywords)

    return run_in_context


@cache
def _instrument_threading() -> None:
    original_start = threading.Thread.start
    original_submit: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(original_start)
    def start(thread: threading.Thread) -> None:
        if get_current_trial():
            thread.run = _bind_context(thread.run)  # type: ignore[method-assign]
        original_start(thread)

    @wraps(original_submit)
    def submit(
        pool: ThreadPoolExecutor, function: Callable[..., Any], /, *arguments: Any, **keywords: Any
    ) -> Future[Any]:
        if not get_current_trial():
            return original_submit(pool, function, *arguments, **keywords)
        bound_function = _bind_context(function)
        with _use_context(context.Context()):  # A worker that the pool starts now will also run other trials' work.
            return original_submit(pool, bound_function, *arguments, **keywords)

    threading.Thread.start = start  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign, assignment]
