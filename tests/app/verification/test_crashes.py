"""A `command` verifier that exits with code 1 is `unavailable` after a crash, and `failed` otherwise."""

import shutil
import sys

import pytest

from tests.support.target_systems import observe_once

PYTHON = [sys.executable, "check.py"]
NODE = ["node", "check.js"]
UNITTEST_SUITE = """
import unittest
class Suite(unittest.TestCase):
    def test_refund(self): {}["refund"]
unittest.main()
"""
HANDLED_EXCEPTION = """
import logging, sys
def main():
    try: {}["refund"]
    except KeyError: logging.exception("no refund")
    return 1
sys.exit(main())
"""


def run_program(directory, command, source, **settings):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    for name in ("check.py", "check.js", "check.sh"):
        (directory / name).write_text(source)
    return observe_once(directory, type="command", command=command, **settings)


@pytest.mark.parametrize(
    ("command", "source", "cause"),
    [
        (PYTHON, "import ledger_client", "No module named 'ledger_client'"),
        (PYTHON, "raise ConnectionError('refused\\nAssertionError is not the cause')", "ConnectionError: refused"),
        (PYTHON, "try: assert False\nexcept AssertionError: {}['key']", "KeyError"),
        (PYTHON, "raise ExceptionGroup('tasks', [OSError()])", "ExceptionGroup"),
        (PYTHON, "import atexit, sys; atexit.register(print, 'bye', file=sys.stderr); 1 / 0", "ZeroDivisionError"),
        (PYTHON, "def check(:", "SyntaxError"),
        (PYTHON, "import typer\napp = typer.Typer()\napp.command()(lambda: 1 / 0)\napp()", "ZeroDivisionError"),
        ([sys.executable, "-m", "check"], "1 / 0", "ZeroDivisionError"),
        ([sys.executable, "-m", "ledger_client"], "", "No module named ledger_client"),
        (["sh", "-c", f"{sys.executable} check.py 2>&1"], "1 / 0", "ZeroDivisionError"),
        (["env", "FORCE_COLOR=1", *PYTHON], "1 / 0", "ZeroDivisionError"),
        (["bash", "-u", "check.sh"], "echo $LEDGER_URL", "LEDGER_URL: unbound variable"),
        (NODE, "require('ledger-client')", "Cannot find module"),
        (NODE, "Promise.reject(new TypeError('fetch failed'))", "TypeError: fetch failed"),
        (NODE, "throw 'text'", "uncaught exception"),
    ],
)
def test_command_verifier_after_uncaught_exception_is_unavailable(tmp_path, command, source, cause):
    observation = run_program(tmp_path, command, source)
    assert observation.match_count is None
    assert cause in observation.detail


@pytest.mark.parametrize(
    ("command", "source"),
    [
        (PYTHON, "raise SystemExit(1)"),
        (PYTHON, "raise SystemExit('ValueError: no refund')"),
        (PYTHON, "assert 1 == 2, 'no refund\\nKeyError: order'"),
        (PYTHON, "try: {}['key']\nexcept KeyError: assert False"),
        (PYTHON, HANDLED_EXCEPTION),
        (PYTHON, UNITTEST_SUITE),
        (
            ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "--tb=native", "check.py"],
            "def test_refund(): import ledger_client",
        ),
        (NODE, "console.error(new Error('no refund')); process.exit(1)"),
        (NODE, "console.error('Error: retrying'); require('node:assert').equal(1, 2)"),
        (["node", "--test", "check.js"], "require('ledger-client')"),
    ],
)
def test_command_verifier_after_exit_1_assertion_or_failing_suite_finds_no_match(tmp_path, command, source):
    assert run_program(tmp_path, command, source).match_count == 0


def test_command_verifier_after_crash_masks_secrets_in_detail(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "swordfish")
    observation = run_program(tmp_path, PYTHON, "import os; raise OSError(os.environ['SHOP_API_KEY'])")
    assert observation.detail == "the command crashed: OSError: ***"
