"""Runs a command in the test's process, which is much faster than starting the installed program."""

from typer.testing import CliRunner

from outcomegate.app.cli.main import build_cli


def invoke_cli(*arguments, stdin=None):
    """Return the result of the command `arguments`. A `UserError` is raised, not converted to exit code 2."""
    return CliRunner().invoke(build_cli(), list(map(str, arguments)), input=stdin, catch_exceptions=False)
