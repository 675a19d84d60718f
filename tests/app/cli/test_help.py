"""The help text of the commands, from which the command reference is generated."""

import subprocess
import sys

import pytest

from tests.support.cli import invoke_cli


@pytest.mark.parametrize(
    ("command", "variables"),
    [
        ("gate", ["DB", "CONFIG", "URL", "TOKEN"]),
        ("serve", ["DB", "CONFIG", "TOKEN"]),
        ("init", ["DB", "CONFIG", "URL", "TOKEN"]),
        ("run", ["JUDGE_URL", "JUDGE_MODEL", "JUDGE_KEY", "INGEST_TOKEN"]),
    ],
)
def test_help_lists_environment_variables_of_command(command, variables):
    help_text = invoke_cli(command, "--help").stdout
    assert [name for name in variables if f"OUTCOMEGATE_{name}" not in help_text] == []


def test_build_cli_imports_no_slow_library():
    program = "import sys; from outcomegate.app.cli.main import build_cli; build_cli(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "typer" in modules
    assert {"duckdb", "httpx", "pyarrow", "pydantic"}.isdisjoint(modules)
