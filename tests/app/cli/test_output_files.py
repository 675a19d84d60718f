"""Files that commands write are complete and owner-only, and never replace a store."""

import os
import shutil
import stat
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from outcomegate.app.cli.output import write_output
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.errors import UserError
from tests.support.cli import invoke_cli
from tests.support.harness import COMMAND, Harness
from tests.support.otlp import build_agent_span

STORE = "outcomegate.duckdb"
SIDE_FILES = [".wal", ".cache", ".cache.wal", ".key", ".token", ".server", ".lock", ".tmp/x", ".runs/x/run.json"]


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def template_store(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / STORE
    with closing(Workspace(path)) as workspace:
        Harness(workspace).send_records(build_agent_span("t"))
    return path


@pytest.fixture(autouse=True)
def two_stores(template_store, tmp_path, monkeypatch):
    """The working directory has the default store and `other`, both closed."""
    monkeypatch.chdir(tmp_path)
    for name in (STORE, "other"):
        shutil.copy(template_store, name)
        Path(f"{name}.lock").touch()
        Path(f"{name}.key").write_text("key")


@pytest.mark.parametrize("name", [store + suffix for store in (STORE, "other") for suffix in ("", *SIDE_FILES)])
def test_output_rejects_store_or_side_file_also_through_symlink(tmp_path, name):
    Path("symlink").symlink_to(name)
    expected_files = read_files(tmp_path)
    for output in (name, "symlink"):
        with pytest.raises(UserError, match="store"):
            invoke_cli("gate", "--output", output)
    assert read_files(tmp_path) == expected_files


@pytest.mark.parametrize(("db", "name"), [(STORE, STORE), (STORE, "other"), ("other", "other.key")])
def test_output_rejects_hard_link_to_store_or_side_file(db, name):
    Path("link").hardlink_to(name)
    with pytest.raises(UserError, match="store"):
        invoke_cli("gate", "--output", "link", "--db", db)


@pytest.mark.parametrize(
    "arguments",
    [
        ["sql", "select 1", "--output", STORE],
        ["effects", "--output", STORE],
        ["doctor", "--output", STORE],
        ["calibrate", "a", "--against", "b", "--output", STORE],
        ["init", "--force", "--output", STORE],
        ["run", "case.json", "--output", "new", "--db", "new", "--", "true"],
        ["run", "case.json", "--runs-dir", f"{STORE}.tmp/runs", "--", "true"],
        ["export", f"{STORE}.tmp"],
        ["backup", f"{STORE}.key"],
        ["backup", "other"],
    ],
)
def test_every_writing_command_rejects_store(tmp_path, arguments):
    Path("case.json").write_text('{"id": "a", "prompt": "b", "runs": 1}')
    expected_files = read_files(tmp_path)
    with pytest.raises(UserError, match="store"):
        invoke_cli(*arguments)
    assert read_files(tmp_path) == expected_files


def test_backup_replaces_opened_backup_until_it_gains_rows():
    invoke_cli("backup", "copy")
    Workspace(Path("copy").resolve()).close()
    assert invoke_cli("backup", "copy").exit_code == 0
    with closing(Workspace(Path("copy").resolve())) as workspace:
        Harness(workspace).send_records(build_agent_span("only in the copy"))
    with pytest.raises(UserError, match="not a backup"):
        invoke_cli("backup", "copy")


def test_output_named_after_store_is_written_owner_only():
    report = Path(f"{STORE}.csv")
    report.write_text("old")
    report.chmod(0o644)
    invoke_cli("sql", "select 1 as n", "--format", "csv", "--output", report.name)
    assert (report.read_text().split(), stat.S_IMODE(report.stat().st_mode)) == (["n", "1"], 0o600)


def test_write_output_failure_preserves_previous_file_and_leaves_no_temporary_file(tmp_path):
    def generate_chunks():
        yield b"half"
        raise UserError("the query failed")

    Path("report").write_text("old")
    expected_files = read_files(tmp_path)
    with pytest.raises(UserError, match="the query failed"):
        write_output(generate_chunks(), Path("report"))
    assert read_files(tmp_path) == expected_files


def test_write_output_through_symlink_preserves_link():
    target = Path("reports", "é" * 127)
    Path("latest").symlink_to(target)
    write_output("new", Path("latest"))
    assert (Path("latest").is_symlink(), target.read_text()) == (True, "new")


def test_write_output_streams_to_named_pipe():
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_output("report", Path("pipe"))
        assert (reader.read(), Path("pipe").is_fifo()) == (b"report", True)


def test_output_to_dev_stdout_appends_to_redirected_file():
    Path("log").write_text("earlier\n")
    with Path("log").open("a") as log:
        command = [COMMAND, "sql", "select 1 as n", "--format", "csv", "--output", "/dev/stdout"]
        subprocess.run(command, stdout=log, check=True)
    assert Path("log").read_text().split() == ["earlier", "n", "1"]
