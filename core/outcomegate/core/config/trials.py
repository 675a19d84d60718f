"""`[trials]`, `[tools]` and `[evaluations]`: how telemetry is interpreted."""

from datetime import timedelta

from outcomegate.core.config.section import Amount, Duration, Section


class Trials(Section):
    """`[trials]`: how traces are grouped into trials."""

    key: list[str] = []
    """Attributes to take the trial id from when `outcomegate.trial.id` is absent; the first one present is used.
    Without any, the trace id is used.
    """
    idle: Duration = timedelta(minutes=30)
    """The time without telemetry after which an open trial, or a session that has only logs, is considered ended."""
    accept_gaps: list[str] = []
    """Kinds of telemetry gap that do not affect coverage or the gate. The report names those that occur."""


class Tools(Section):
    """`[tools]`: the classification and cost of tool calls."""

    read_only: list[str] = []
    """Tools whose calls are not effects. `*` matches any text."""
    effect: list[str] = []
    """Tools whose calls are effects, even if they match `read_only` or are internal to a framework. `*` matches any
    text.
    """
    idempotency_argument: str = "idempotency_key"
    """The tool argument that contains a call's idempotency key."""
    cost_usd: dict[str, Amount] = {}
    """US dollars for each call that was not denied, by tool name. `*` matches any text, and an exact name takes
    precedence over a pattern.
    """


class Evaluations(Section):
    """`[evaluations]`: the interpretation of `gen_ai.evaluation.result` events."""

    outcome: list[str] = []
    """Names of evaluations that come from an independent check, and therefore count as outcome verifiers. All other
    evaluations are quality scores.
    """
