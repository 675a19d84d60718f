"""Summarizes the stored telemetry for the starter policy."""

from pydantic import BaseModel

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.diagnostics.recent_spans import restrict_to_recent_spans
from outcomegate.analyzer.models.sql_files import read_sql

_UNPRICED_MODELS_QUERY = """
    select distinct model from model_usage where unpriced_calls > calls_without_usage
    and model is not null order by model"""


class UnclassifiedTool(BaseModel):
    """A tool that the policy does not classify, with the argument names of its latest call."""

    name: str
    call_count: int
    arguments: list[str]


class TrialKeyCandidate(BaseModel):
    """An attribute `key` whose `value_count` distinct values group `trace_count` traces."""

    key: str
    trace_count: int
    value_count: int


class TelemetrySummary(BaseModel):
    """The properties of the telemetry that a policy must address. The defaults describe an empty store."""

    trials: int = 0
    trials_with_task: int = 0
    tools: list[UnclassifiedTool] = []
    unpriced_models: list[str] = []
    trial_key: TrialKeyCandidate | None = None


def summarize_telemetry(session: Session) -> TelemetrySummary:
    """Return the summary of the data in `session`, and leave `session` restricted to recent spans."""
    fields = session.fetch_rows("select count(*) as trials, count(task_id) as trials_with_task from trials")[0]
    fields["tools"] = session.fetch_rows(read_sql(__package__, "tools"))
    fields["unpriced_models"] = session.fetch_table(_UNPRICED_MODELS_QUERY)["model"].to_pylist()
    restrict_to_recent_spans(session)
    fields["trial_key"] = next(iter(session.fetch_rows(read_sql(__package__, "trial_keys"))), None)
    return TelemetrySummary.model_validate(fields)
