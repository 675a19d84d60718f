"""A real Ray cluster that reads a real S3 server gives the results of a single store, even if workers are killed."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager

import pytest

from outcomegate.app.distributed.export_backend import open_exports
from outcomegate.app.distributed.ray_scheduler import open_ray_scheduler
from outcomegate.app.exports.load import list_export_files
from tests.support.cluster import (
    RAY_ADDRESS,
    RAY_ENVIRONMENT,
    S3_ENVIRONMENT,
    require_only_loopback,
    run_ray_cluster,
    run_s3_server,
)
from tests.support.datasets.oracle import POLICY
from tests.support.distribution import (
    assert_results_equal,
    distribute_records,
    generate_workload,
    query_results,
    query_single_store,
)
from tests.support.harness import COMMAND, parse_policy, run_command

pytestmark = pytest.mark.integration

S3_URI = "s3://agents/telemetry"
GATE_ARGUMENTS = ["gate", "--from", S3_URI, "--from", "west", "--format", "json"]


@pytest.fixture(scope="module", autouse=True)
def s3(tmp_path_factory):
    require_only_loopback()
    with pytest.MonkeyPatch.context() as patch:
        for name, value in (S3_ENVIRONMENT | RAY_ENVIRONMENT | {"OUTCOMEGATE_PARTITION_ROWS": "1500"}).items():
            patch.setenv(name, value)
        with run_s3_server(tmp_path_factory.mktemp("s3"), "agents"):
            yield


@pytest.fixture(scope="module")
def exported_workload(tmp_path_factory):
    """The directory with the policy and one of the exports, and the results of a single store."""
    directory, workload = tmp_path_factory.mktemp("exported"), generate_workload(2, 200)
    (directory / "outcomegate.toml").write_text(POLICY)
    distribute_records(workload, 2, directory, [directory / "west", S3_URI, S3_URI])
    expected = query_single_store(workload, directory)
    expected["gate"]["policy_file"] = str(directory / "outcomegate.toml")
    return directory, expected


def parse_report(output):
    return {name: value for name, value in json.loads(output).items() if name != "issued_at"}


def test_gate_from_s3_without_ray_matches_single_store(exported_workload):
    directory, expected = exported_workload
    assert parse_report(run_command(*GATE_ARGUMENTS, cwd=directory).stdout) == expected["gate"]
    assert "Exported nothing new" in run_command("export", S3_URI, "--db", "receiver-1.duckdb", cwd=directory).stderr
    assert run_command("import", S3_URI, "west", cwd=directory).returncode == 0
    assert parse_report(run_command("gate", "--format", "json", cwd=directory).stdout) == expected["gate"]


@pytest.mark.parametrize(
    ("uri", "environment"), [("s3://no-such-bucket/x", {}), (S3_URI, {"AWS_SECRET_ACCESS_KEY": "wrong"})]
)
def test_gate_with_rejected_s3_request_exits_2_and_names_uri(exported_workload, uri, environment):
    result = run_command("gate", "--from", uri, cwd=exported_workload[0], env=os.environ | environment)
    assert (result.returncode, result.stdout) == (2, "")
    assert uri in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize(("address", "cause"), [(RAY_ADDRESS, "refused"), ("http://127.0.0.1:8265", "HOST:PORT")])
def test_gate_with_invalid_ray_address_exits_2_and_names_cause(exported_workload, address, cause):
    result = run_command(
        *GATE_ARGUMENTS, "--engine", "ray", cwd=exported_workload[0], env=os.environ | {"RAY_ADDRESS": address}
    )
    assert (result.returncode, result.stdout) == (2, "")
    assert f"cannot use the Ray cluster at {address}" in result.stderr and cause in result.stderr


def test_gate_on_ray_without_address_starts_local_cluster(exported_workload):
    directory, expected = exported_workload
    assert parse_report(run_command(*GATE_ARGUMENTS, "--engine", "ray", cwd=directory).stdout) == expected["gate"]


@pytest.fixture(scope="class")
def nodes():
    with pytest.MonkeyPatch.context() as patch, run_ray_cluster() as nodes:
        patch.setenv("RAY_ADDRESS", RAY_ADDRESS)
        yield nodes


class TestOnTwoNodes:
    @pytest.mark.parametrize("seed", [3, 4, 5])
    def test_ray_results_for_any_distribution_match_single_store(self, nodes, seed, tmp_path):
        workload = generate_workload(seed, 40 * seed)
        distribute_records(workload, seed, tmp_path, [tmp_path / "exports" / str(index) for index in range(seed)])
        files = list_export_files([str(tmp_path / "exports")], pytest.fail)
        with (
            open_ray_scheduler(pytest.fail) as scheduler,
            open_exports(files, parse_policy(POLICY), scheduler) as backend,
        ):
            assert_results_equal(query_results(backend), query_single_store(workload, tmp_path))

    def test_gate_on_ray_with_damaged_file_names_file(self, nodes, tmp_path):
        distribute_records(generate_workload(6, 8), 6, tmp_path, [tmp_path / "west"])
        damaged_file = min(tmp_path.glob("west/spans/*/*"))
        damaged_file.write_bytes(b"PAR1")
        result = run_command("gate", "--from", "west", "--engine", "ray", cwd=tmp_path)
        assert (result.returncode, result.stdout) == (2, "")
        assert f"{damaged_file} is damaged" in result.stderr and "Traceback" not in result.stderr

    def test_gate_on_ray_survives_killed_worker_in_trace_stage(self, nodes, exported_workload):
        with run_gate_in_background(*exported_workload) as gate:
            os.kill(wait_for_worker_pid("run_traces", nodes[1], gate), signal.SIGKILL)

    def test_gate_on_ray_survives_lost_node_in_trial_stage(self, nodes, exported_workload):
        with run_gate_in_background(*exported_workload) as gate:
            wait_for_worker_pid("run_trials", nodes[1], gate)
            nodes[1].kill()


@contextmanager
def run_gate_in_background(directory, expected):
    """Yield the process of a `gate` on Ray, then assert that its report equals the one in `expected`."""
    with subprocess.Popen([COMMAND, *GATE_ARGUMENTS, "--engine", "ray"], cwd=directory, stdout=subprocess.PIPE) as gate:
        try:
            yield gate
            assert parse_report(gate.communicate(timeout=200)[0]) == expected["gate"]
        finally:
            gate.kill()


def wait_for_worker_pid(task, node, gate):
    while not (pids := node.find_worker_pids(task)):
        assert gate.poll() is None, f"the gate exited before the node ran {task}"
        time.sleep(0.01)
    return pids[0]
