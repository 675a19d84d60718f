"""Compares one store that receives a whole workload with several receivers that each export a subset of it."""

import json
from contextlib import closing
from dataclasses import dataclass, replace
from datetime import timedelta
from random import Random

from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.queries.result_formats import render_rows
from outcomegate.app.backends.operations.gate import GATE
from outcomegate.app.exports.write import write_export
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.collector.parquet.location import Location
from tests.support.datasets.generator import generate_dataset
from tests.support.datasets.oracle import POLICY
from tests.support.datasets.telemetry import build_telemetry
from tests.support.harness import Harness
from tests.support.otlp import EPOCH, Log, build_agent_span, build_chat_span, build_tool_span

QUERIES = {
    "trials": "from trials order by all",
    "effects": "from effects order by all",
    "llm_calls": "from llm_calls order by all",
    "evidence": "select * exclude (seq, received_at) from evidence order by all",
    "spans": "select * exclude seq from spans order by trace_id, span_id",
}


@dataclass
class Workload:
    """Telemetry records and evidence records to send."""

    records: list
    evidence: list


def generate_workload(seed, trials):
    """Return a generated dataset of `trials` trials, plus trials whose records span several traces or days."""
    dataset, random = generate_dataset(seed, trials), Random(seed)
    workload = Workload(build_telemetry(dataset), dataset.evidence)
    for index in range(trials // 8):
        workload.records += [
            *_build_log_only_session(random, index),
            *_build_trace_scored_by_response_id(random, index),
        ]
        workload.records += _build_traces_linked_by_call_id(index)
        observed_at = EPOCH + timedelta(days=3)
        workload.evidence.append({"trial_id": f"session-{index}", "status": "verified", "observed_at": observed_at})
    return workload


def _build_log_only_session(random, index):
    usage = {"session.id": f"session-{index}", "model": "custom", "output_tokens": 5}
    call = Log("claude_code.api_request", scope="com.anthropic.claude_code.events")
    return [
        replace(call, attributes=usage | {"input_tokens": random.randint(1, 999)}, time=day * 86_000)
        for day in range(3)
    ]


def _build_trace_scored_by_response_id(random, index):
    response = {"gen_ai.response.id": f"response-{index}"}
    score = {"gen_ai.evaluation.name": "tone", "gen_ai.evaluation.score.value": random.random()}
    trace = f"scored-{index}"
    return [
        build_agent_span(trace),
        build_chat_span(trace, model="custom", attributes=response),
        Log("gen_ai.evaluation.result", response | score),
    ]


def _build_traces_linked_by_call_id(index):
    paused_trace, resumed_trace, call_id = f"paused-{index}", f"resumed-{index}", f"approved-{index}"
    output_messages = [
        {"role": "assistant", "parts": [{"type": "tool_call", "id": call_id, "name": "refund", "arguments": {}}]}
    ]
    return [
        build_agent_span(paused_trace),
        build_chat_span(
            paused_trace, model="custom", attributes={"gen_ai.output.messages": json.dumps(output_messages)}
        ),
        build_agent_span(resumed_trace, start=90_000),
        build_tool_span(resumed_trace, "refund", {}, call_id, start=90_001),
        build_chat_span(resumed_trace, model="custom", start=90_005),
    ]


def distribute_records(workload, seed, directory, destinations):
    """Send each record of `workload` to one or more receivers. Each exports twice to its entry in `destinations`."""
    random = Random(seed)

    def partition_with_duplicates(items):
        partitions = [[] for _ in range(2 * len(destinations))]
        for item in items:
            for partition_index in set(random.choices(range(len(partitions)), k=random.choice([1, 1, 1, 2, 3]))):
                partitions[partition_index].append(item)
        return partitions

    partitions = list(
        zip(partition_with_duplicates(workload.records), partition_with_duplicates(workload.evidence), strict=True)
    )
    for index, destination in enumerate(destinations):
        with closing(Workspace(directory / f"receiver-{index}.duckdb")) as workspace:
            receiver = Harness(workspace, POLICY)
            for records, evidence in partitions[index :: len(destinations)]:
                receiver.send_records(*records)
                receiver.add_evidence(*evidence)
                write_export(receiver.backend, Location.parse(str(destination)))


def query_single_store(workload, directory):
    """Return `query_results` for one store in `directory` that received all of `workload`."""
    with closing(Workspace(directory / "single.duckdb")) as workspace:
        store = Harness(workspace, POLICY)
        store.send_records(*workload.records)
        store.add_evidence(*workload.evidence)
        return query_results(store.backend)


def query_results(backend):
    """Return two gate reports and the rows of each of `QUERIES`, by name."""
    selections = {"gate": Selection(), "window": Selection(since=EPOCH + timedelta(minutes=15), baseline="v1")}
    reports = {name: backend.run_operation(GATE, selection) for name, selection in selections.items()}
    return {name: report.model_dump(mode="json", exclude={"issued_at"}) for name, report in reports.items()} | {
        name: json.loads(render_rows(backend.run_sql(query), "json")) for name, query in QUERIES.items()
    }


def assert_results_equal(results, expected):
    """Assert that two return values of `query_results` are equal and not empty, showing the differing columns."""
    for name, expected_result in expected.items():
        assert expected_result, name
        pairs = (
            zip(results[name], expected_result, strict=True) if name in QUERIES else [(results[name], expected_result)]
        )
        for actual_row, expected_row in pairs:
            assert actual_row == expected_row, (
                name,
                {
                    key: (actual_row[key], expected_row[key])
                    for key in expected_row
                    if actual_row[key] != expected_row[key]
                },
            )
