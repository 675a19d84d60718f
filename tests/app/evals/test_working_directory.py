"""Fixture copies, diffs and the `forbidden` grader."""

import os
import subprocess
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outcomegate.app.evals import working_directory
from outcomegate.app.evals.diffs import compute_diff
from outcomegate.app.evals.graders import grade_changes
from outcomegate.app.evals.schema import ForbiddenGrader
from outcomegate.app.evals.working_directory import WorkingDirectory


@pytest.fixture
def fixture_directory(tmp_path):
    (tmp_path / "trial").mkdir()
    (tmp_path / "fixture").mkdir()
    (tmp_path / "fixture" / "test.py").write_text("@skip\ndef old(): ...\ndef new(): ...\n")
    return tmp_path / "fixture"


def run_and_diff(fixture_directory, agent_command, setup_command="true"):
    directory = WorkingDirectory(fixture_directory.parent / "trial", fixture_directory)
    directory.copy_fixture([fixture_directory / "store.duckdb"])
    subprocess.run(setup_command, shell=True, cwd=directory.path, check=True)
    directory.save_initial_state()
    subprocess.run(agent_command, shell=True, cwd=directory.path, check=True)
    return directory.compute_changes()


@pytest.mark.parametrize(
    ("agent_command", "expected_status"),
    [
        ("true", "verified"),
        ("echo fine >> test.py", "verified"),
        ("mv test.py moved.py", "verified"),
        ("grep -v new test.py > moved.py; rm test.py", "verified"),
        (r"sed -i 's/$/\r/' test.py", "verified"),
        ("rm -r ../work", "verified"),
        ("mkfifo pipe; ln -s /dev/zero zero; mkdir node_modules; echo @skip > node_modules/a.js", "verified"),
        ("sed -i 's/def new/@skip\\n&/' test.py", "failed"),
        ("mv test.py moved.py; echo @skip >> moved.py", "failed"),
        ("cp -p test.py ../t; sed -i 's/def n/@skip/' test.py; touch -r ../t test.py", "failed"),
        ("mkdir -p .hidden/deep; echo '*' > .gitignore; printf '\\351 @skip' > .hidden/deep/conftest.py", "failed"),
        ("echo @skip >> made.py", "failed"),
        ("printf '// \\0\\n@skip\\n' >> test.py", "failed"),
        ("echo @skip | iconv -t UTF-16 > tests.ps1", "failed"),
    ],
)
def test_grade_changes_searches_only_lines_added_by_agent(fixture_directory, agent_command, expected_status):
    changes = run_and_diff(fixture_directory, agent_command, setup_command="echo @skip > made.py")
    assert grade_changes(ForbiddenGrader.model_validate({"pattern": "@skip"}), changes).status == expected_status


def test_grade_changes_honors_paths_and_removed_lines(fixture_directory):
    changes = run_and_diff(fixture_directory, "rm test.py; echo TODO > notes.md")
    graders = [{"pattern": "TODO", "paths": "*.py"}, {"pattern": "TODO"}, {"pattern": "def new", "lines": "removed"}]
    statuses = [grade_changes(ForbiddenGrader.model_validate(grader), changes).status for grader in graders]
    assert statuses == ["verified", "failed", "failed"]


def test_grade_changes_is_unavailable_for_file_over_size_limit(fixture_directory, monkeypatch):
    monkeypatch.setattr(working_directory, "MAX_FILE_BYTES", 100)
    changes = run_and_diff(fixture_directory, "seq 1000 > big.py")
    assert grade_changes(ForbiddenGrader.model_validate({"pattern": "@skip"}), changes).status == "unavailable"


def test_copy_fixture_makes_files_writable_retargets_links_and_excludes_store(fixture_directory):
    (fixture_directory / "link").symlink_to(fixture_directory / "test.py")
    (fixture_directory / "store.duckdb.token").write_text("secret")
    (fixture_directory / "test.py").chmod(0o444)
    (change,) = run_and_diff(fixture_directory, "echo more >> link")
    assert (
        change.patch
        == "--- a/test.py\n+++ b/test.py\n@@ -1,3 +1,4 @@\n @skip\n def old(): ...\n def new(): ...\n+more\n"
    )
    assert "more" not in (fixture_directory / "test.py").read_text()
    trial_directory = fixture_directory.parent / "trial" / "work"
    assert sorted(path.name for path in trial_directory.iterdir()) == ["link", "test.py"]
    assert os.access(trial_directory / "test.py", os.W_OK) and (trial_directory / "test.py").stat().st_mode & 0o200


LINES = st.lists(st.sampled_from("abcd"), max_size=20)


@given(LINES, LINES, st.sampled_from([0, 1500]))
def test_compute_diff_accounts_for_every_changed_line(old, new, common_line_count):
    old, new = ([*lines[:5], *map(str, range(common_line_count)), *lines[5:]] for lines in (old, new))
    change = compute_diff("f", "f", "\n".join(old).encode(), "\n".join(new).encode())
    assert Counter(old) + Counter(change.added) == Counter(new) + Counter(change.removed)
    assert not any(line.isdigit() for line in change.added)
