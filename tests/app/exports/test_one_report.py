"""Results from distributed exports equal those of one store that received every record."""

import pytest

from outcomegate.app.distributed import plan, tasks
from outcomegate.app.distributed.export_backend import open_exports
from outcomegate.app.exports.load import list_export_files
from outcomegate.app.exports.write import write_export
from outcomegate.collector.parquet.location import Location
from outcomegate.core.errors import UserError
from tests.support.datasets.oracle import POLICY
from tests.support.distribution import (
    assert_results_equal,
    distribute_records,
    generate_workload,
    query_results,
    query_single_store,
)
from tests.support.harness import parse_policy
from tests.support.otlp import build_agent_span, build_chat_span, derive_trace_id


class InProcessScheduler:
    """Runs each task synchronously, so an object reference is the result itself."""

    def submit(self, results, function, *arguments):
        return [function(*arguments)] if results == 1 else function(*arguments)

    def get(self, reference):
        return reference


@pytest.fixture(scope="module")
def distributed_exports(tmp_path_factory):
    directory, workload = tmp_path_factory.mktemp("distributed"), generate_workload(1, trials=80)
    distribute_records(
        workload, 1, directory, [directory / "west", directory / "east" / "shared", directory / "east" / "shared"]
    )
    return list_export_files([str(directory / "west"), str(directory / "east")], pytest.fail), query_single_store(
        workload, directory
    )


def test_workload_contains_trials_that_span_several_traces(distributed_exports):
    trials = {trial["trial_id"]: trial for trial in distributed_exports[1]["trials"]}
    assert (trials["session-0"]["llm_calls"], trials["session-0"]["outcome"]) == (3, "verified")
    default_trials = [trial for trial in trials.values() if trial["variant"] == "default"]
    assert (
        sum(trial["traces"] == 2 for trial in default_trials) == sum(trial["graders"] for trial in default_trials) == 10
    )


def test_distributed_exports_match_single_store(distributed_exports):
    files, expected = distributed_exports
    with open_exports(files, parse_policy(POLICY)) as backend:
        assert_results_equal(query_results(backend), expected)


def test_partitions_shuffled_in_two_rounds_match_single_store(distributed_exports, monkeypatch):
    files, expected = distributed_exports
    monkeypatch.setenv("OUTCOMEGATE_PARTITION_ROWS", str(sum(file.entry.rows for file in files) // 3 + 1))
    monkeypatch.setattr(plan, "FAN_OUT", 2)
    with open_exports(files, parse_policy(POLICY), InProcessScheduler()) as backend:
        assert_results_equal(query_results(backend), expected)


def test_partitions_without_rows_or_tables_give_correct_outcomes(store, tmp_path):
    def query_outcomes():
        write_export(store.backend, Location.parse(str(tmp_path / "export")))
        files = list_export_files([str(tmp_path / "export")], pytest.fail)
        with open_exports(files, store.policy, InProcessScheduler()) as backend:
            return backend.run_sql("select outcome from trials")["outcome"].to_pylist()

    assert query_outcomes() == []
    store.send_records(build_agent_span("t"), build_chat_span("t"))
    store.add_evidence({"trace_id": derive_trace_id("t"), "status": "fail"})
    assert query_outcomes() == ["failed"]


def test_worker_rejects_job_with_different_fingerprint(distributed_exports):
    job = tasks.Job(parse_policy(POLICY).to_analysis_policy(), partition_count=2, fingerprint="another")
    with pytest.raises(UserError, match="another release"):
        tasks.read_files(job, distributed_exports[0][:1], 1)
