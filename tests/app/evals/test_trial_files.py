"""`delete` and `prune` remove an evaluation trial's files, and no other directory."""

import json
import shutil
import threading
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from outcomegate.app.backends.connect import Target
from outcomegate.app.cli.main import build_cli
from outcomegate.app.evals.cases import read_tasks
from outcomegate.app.evals.plan import Plan
from outcomegate.app.evals.runner import run_plan
from outcomegate.app.retention.operations import PRUNE, PruneRequest
from outcomegate.app.server.serve import serve_on_free_ports
from tests.support.harness import Harness
from tests.support.otlp import build_agent_span


def run_case(store_path, directory, runs_directory=None, runs=1):
    """Return the id and the directory of each trial. Its prompt and its output both contain `SECRET`."""
    (directory / "case.json").write_text(json.dumps({"id": "case", "prompt": "echo SECRET", "runs": runs}))
    plan = Plan(read_tasks([directory / "case.json"]), ["sh"], wait_seconds=0)
    run_id = run_plan(plan, Target(store_path), runs_directory, threading.Event(), serve_on_free_ports).run_id
    run_directory = (runs_directory or store_path.with_name(f"{store_path.name}.runs")) / run_id
    return [(f"{run_id}.{path.name}", path) for path in sorted(run_directory.glob("case.*"))]


def invoke_cli(store_path, *arguments):
    return CliRunner().invoke(build_cli(), [*arguments, "--db", str(store_path)], catch_exceptions=False).stderr


@pytest.fixture
def store_path(server):
    return server.workspace.store.path


def test_delete_removes_files_of_only_selected_trial(store_path, tmp_path):
    (deleted_id, deleted_directory), (_, other_directory) = run_case(store_path, tmp_path, runs=2)
    dry_run_message = invoke_cli(store_path, "delete", "--trial", deleted_id, "--dry-run")
    assert (deleted_directory / "stdout.txt").read_text() == "SECRET\n"
    invoke_cli(store_path, "delete", "--trial", deleted_id)
    assert (deleted_directory.exists(), (other_directory / "prompt.txt").exists()) == (False, True)
    assert "Would remove the files of 1 evaluation trial" in dry_run_message


def test_prune_removes_files_in_any_runs_directory_and_of_unstored_trials(server, store_path, tmp_path):
    [(_, custom_directory)] = run_case(store_path, tmp_path, tmp_path / "custom")
    [(trial_id, default_directory)] = run_case(store_path, tmp_path)
    unstored_directory = shutil.copytree(default_directory, default_directory.with_suffix(".002"))
    record = json.loads((unstored_directory / "trial.json").read_text())
    record |= {"id": trial_id.replace(".001", ".002"), "stage": "started"}
    (unstored_directory / "trial.json").write_text(json.dumps(record))

    server.backend.run_operation(PRUNE, PruneRequest(cutoff=datetime.now(UTC) - timedelta(hours=1)))
    assert custom_directory.exists() and default_directory.exists() and unstored_directory.exists()
    server.backend.run_operation(PRUNE, PruneRequest(cutoff=datetime.now(UTC)))
    assert list((tmp_path / "custom").iterdir()) == [] and not default_directory.parent.exists()


def test_delete_in_backup_preserves_files_of_original_store(store_path, tmp_path):
    [(trial_id, directory)] = run_case(store_path, tmp_path, tmp_path / "custom")
    invoke_cli(store_path, "backup", str(tmp_path / "copy"))
    assert "Removed 1 trial" in invoke_cli(tmp_path / "copy", "delete", "--trial", trial_id)
    assert directory.exists()


def test_delete_preserves_directory_referenced_only_by_telemetry(server, store_path, tmp_path):
    directory = tmp_path / "run-1" / "documents"
    directory.mkdir(parents=True)
    attributes = {"outcomegate.trial.id": "run-1.documents", "outcomegate.run.files": str(directory)}
    Harness(server.workspace).send_records(build_agent_span("t", attributes))
    assert "Removed 1 trial" in invoke_cli(store_path, "delete", "--trial", "run-1.documents")
    assert directory.exists()
