"""Span builders and queries that the verification tests share."""

from datetime import UTC, datetime

from outcomegate.app.verification.runner import run_verifiers
from tests.support.otlp import EPOCH, build_agent_span, build_tool_span


def get_span_time():
    """Return the current time as a span's `start` or `end`: seconds since EPOCH."""
    return (datetime.now(UTC) - EPOCH).total_seconds()


def build_trial(trial_id, *calls, attributes=None, **fields):
    """Return an agent span whose trace, trial id and task id are `trial_id`, followed by `calls`."""
    identifiers = {"outcomegate.trial.id": trial_id, "outcomegate.task.id": trial_id}
    return [build_agent_span(trial_id, identifiers | (attributes or {}), **fields), *calls]


def build_refund(trace, order_id=None, **fields):
    """Return a `refund` tool span in `trace`. `order_id` defaults to the trace's name."""
    return build_tool_span(trace, "refund", {"order_id": order_id or trace}, **fields)


def get_effects(store):
    """Return the (status, duplicates) of each effect in `store`, by order id, in order of start time."""
    query = "select arguments ->> 'order_id' as order_id, status, duplicates from effects order by start_time"
    return {row["order_id"]: (row["status"], row["duplicates"]) for row in store.query_rows(query)}


def verify_store(store, **options):
    """Run the verifiers of `store` with `options`, and return the verdict counts of each."""
    return [dict(summary.counts) for summary in run_verifiers(store.backend, store.policy, **options)]
