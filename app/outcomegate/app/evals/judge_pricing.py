"""Prices a judge's calls with the same SQL models as an agent's, by ingesting them into a temporary store."""

import tempfile
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from outcomegate.app.evals.scoring.judge_spend import JudgeCall, JudgeSpend
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.collector.otlp.signals import TRACES
from outcomegate.core.config.analysis import AnalysisPolicy

_ATTRIBUTE_KEYS = {
    "model": "gen_ai.request.model",
    "response_model": "gen_ai.response.model",
    "service_tier": "openai.response.service_tier",
    "input_tokens": "gen_ai.usage.input_tokens",
    "output_tokens": "gen_ai.usage.output_tokens",
    "total_tokens": "gen_ai.usage.total_tokens",
    "cache_read_tokens": "gen_ai.usage.cache_read.input_tokens",
    "reasoning_tokens": "gen_ai.usage.reasoning.output_tokens",
    "reported_usd": "gen_ai.usage.cost.amount",
}
_TOTALS_QUERY = """
    select
        count(cost_usd) as priced_calls,
        sum(input_tokens)::bigint as input_tokens,
        sum(output_tokens)::bigint as output_tokens,
        round(sum(cost_usd), 12) as cost_usd
    from llm_calls"""


def price_judge_calls(calls: Sequence[JudgeCall], policy: AnalysisPolicy, parent_directory: Path) -> JudgeSpend:
    """Return the totals of `calls`, priced by `policy`. The temporary store is created in `parent_directory`."""
    spans = [_build_span(number, call) for number, call in enumerate(calls, 1)]
    fields: dict[str, Any] = {"resource_spans": [{"scope_spans": [{"spans": spans}]}]}
    with (
        tempfile.TemporaryDirectory(dir=parent_directory) as directory,
        closing(Workspace(Path(directory, "judge.duckdb"))) as workspace,
    ):
        workspace.ingest.submit(TRACES, TRACES.request_class(**fields).SerializeToString()).result()
        with workspace.analyzer.open_session(policy) as session:
            [totals] = session.fetch_rows(_TOTALS_QUERY)
    unpriced_calls = len(calls) - totals.pop("priced_calls")
    models = sorted({call.model for call in calls})
    return JudgeSpend(models=models, calls=len(calls), unpriced_calls=unpriced_calls, **totals)


def _build_span(number: int, call: JudgeCall) -> dict[str, Any]:
    """Return a span for `call` in a separate trace. Its unique response id prevents deduplication of equal calls."""
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.response.id": f"judge-call-{number}"}
    attributes |= {key: value for field, key in _ATTRIBUTE_KEYS.items() if (value := getattr(call, field)) is not None}
    return {
        "trace_id": number.to_bytes(16),
        "span_id": number.to_bytes(8),
        "start_time_unix_nano": call.at_ns,
        "end_time_unix_nano": call.at_ns,
        "attributes": [{"key": key, "value": {"string_value": str(value)}} for key, value in attributes.items()],
    }
