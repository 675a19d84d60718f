"""The `--version` option."""

import tomllib

from tests.support.harness import REPOSITORY, run_command


def test_version_option_prints_the_project_version(tmp_path):
    expected = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    result = run_command("--version", cwd=tmp_path)
    assert (result.returncode, result.stdout) == (0, f"outcomegate {expected}\n")
