"""Compares results on public traces and benchmarks with the values that their sources publish."""

import json
from datetime import UTC, datetime

import pytest

from outcomegate.app.cli.importing import import_paths
from tests.support.harness import PUBLIC_DATA, requires_public_data
from tests.support.otlp import EPOCH, build_agent_span, build_chat_span, derive_trace_id

pytestmark = requires_public_data

OTLP = PUBLIC_DATA / "public-otlp"


def import_path(store, path):
    import_paths(store.backend, [path], print)


def test_public_agent_runs_yield_published_token_counts(store):
    last_seq, spans_by_file, actual = 0, {}, {}
    for path in sorted((OTLP / "agent-runs").iterdir()):
        import_path(store, path)
        spans_by_file[path.stem] = store.query_rows("select trace_id, seq from spans where seq > $last", last=last_seq)
        last_seq = max(span["seq"] for span in spans_by_file[path.stem])
    calls = store.query_rows("from llm_calls where input_tokens is not null")
    for name, spans in spans_by_file.items():
        input_tokens = [
            call["input_tokens"] for call in calls if call["trace_id"] in {span["trace_id"] for span in spans}
        ]
        actual[name] = (len(spans), len(input_tokens), sum(input_tokens))
    assert actual == {
        "agent-prism_quo_tav_agent": (29, 0, 0),
        "agent-prism_rag_earnings_agent": (18, 1, 629),
        "agent-prism_smol_deep_research_agent": (8, 6, 17952),
        "agentevals_tempo_export_with_batches": (86, 2, 4648),
    }
    assert store.query_rows("from effects where tool like 'tavily%' and reason = 'unobserved'") == []


def test_otlp_examples_are_stored_without_creating_trials(store):
    import_path(store, OTLP / "otlp-examples")
    assert store.query_rows("select trace_id, span_id, name from spans") == [
        {"trace_id": "5b8efff798038103d269b633813fc60c", "span_id": "eee19b7ec3c1b174", "name": "I'm a server span"}
    ]
    assert len(store.query_rows("from logs")) == 2
    types = {point["type"] for point in store.query_rows("from metric_points")}
    assert types == {"sum", "gauge", "histogram", "exponential_histogram"}
    assert store.query_rows("from trials") == []


def test_tau2_airline_cost_matches_published_value(store):
    def to_epoch_offset(time):
        return (datetime.fromisoformat(time).replace(tzinfo=UTC) - EPOCH).total_seconds()

    rows = [json.loads(line) for line in (PUBLIC_DATA / "tau2-airline" / "trials.jsonl").read_text().splitlines()]
    spans = []
    for row in rows:
        task = row["task_id"]
        spans.append(build_agent_span(task, {"outcomegate.task.id": task}, start=to_epoch_offset(row["started_at"])))
        spans += [
            build_chat_span(
                task, call["input_tokens"], call["output_tokens"], row["model"], start=to_epoch_offset(call["at"])
            )
            for call in row["llm_usage"]
        ]
    store.send_records(*spans)
    store.add_evidence(*({"trace_id": derive_trace_id(row["task_id"]), "status": str(row["passed"])} for row in rows))

    (variant,) = store.run_gate().variants
    assert (variant.trials, variant.outcomes.verified, variant.cost.covered_trials) == (50, 36, 50)
    assert variant.cost.per_run_usd == pytest.approx(0.28886496, abs=1e-12)
    assert round(variant.cost.per_verified_outcome_usd, 4) == 0.4012
