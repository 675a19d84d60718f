"""Distinguishes a crash from a failed check. Most language runtimes exit with code 1 for both."""

import re

_ANSI_ESCAPE = re.compile(r"\x1b\[[0-9;]*m")
_ASSERTION = re.compile(r"[\w.:$/ -]*Assertion|[\w.]*\bFailed\b")
_FAILED_TEST_SUMMARY = re.compile(
    r"^FAILED \((?:failures|errors)=\d"  # unittest
    r"|^=* ?\d+ failed\b.* in \d[\d.]*s\b"  # pytest
    r"|^(?:#|\N{INFORMATION SOURCE}) fail [1-9]"  # node --test
    r"|^ *\d+ failing$"  # Mocha
    r"|^ *Tests:? +\d+ failed"  # Jest, Vitest
    r"|^(?:\[\w+\] )?Tests run: \d+, +Failures"  # JUnit
    r"|^--- FAIL: ",  # go test
    re.MULTILINE,
)
_PYTHON_TRACEBACK = re.compile(r"^(?:  \+ Exception Group |╭─+ )?Traceback \(most recent call last\)", re.MULTILINE)
_PYTHON_ENTRY_FRAME = re.compile(r".*\n.*\bin (?:<module>|_run_module_as_main)|╭")
_PYTHON_EXCEPTION = re.compile(r"\n(?:  \| )?([^\W\d].*)")
_NODE_TRAILER = re.compile(r"^(?:Node\.js|Bun) v\d.*\s*\Z", re.MULTILINE)
_NODE_EXCEPTION = re.compile(r"^\w*(?:Error|Exception)\b.*", re.MULTILINE | re.IGNORECASE)
_FATAL_MESSAGE = re.compile(
    r'^ {2}File ".*", line \d+\n(?: {4}.*\n){0,3}((?:Syntax|Indentation|Tab)Error: .*)'  # Python, compiling the script
    r"|^\S*python[\d.]*: ((?:No module named|Error while finding module) .*)"  # python -m
    r'|^Exception in thread "main" (.*)'  # Java
    r"|^Error: (Could not find or load main class .*)"
    r"|^Unhandled exception\. (.*)"  # .NET
    r"|^error: Uncaught (?:\(in promise\) )?(.*)"  # Deno
    r"|^panic: (.*)"  # go run
    r"|^\S+:\d+:in [`'][^'\n]*': .*\(([A-Z][\w:]*)\)$"  # Ruby
    r"|^\S+: line \d+: (\S+: unbound variable)$",  # Bash
    re.MULTILINE,
)


def find_uncaught_exception(stdout: str, stderr: str) -> str | None:
    """Return the message of the uncaught exception that ended a program, or None if there was none.

    A failed assertion and a failing test suite give None. `stdout` is searched only if `stderr` is empty, as it is
    after `2>&1`.
    """
    stdout, stderr = (_ANSI_ESCAPE.sub("", text) for text in (stdout, stderr))
    if _FAILED_TEST_SUMMARY.search(stdout) or _FAILED_TEST_SUMMARY.search(stderr):
        return None
    output = stderr if stderr.strip() else stdout
    message = _find_node_exception(output) or _find_python_exception(output) or _find_fatal_message(output)
    return None if message is None or _ASSERTION.match(message) else message


def _find_python_exception(output: str) -> str | None:
    """Ignores a traceback that does not start at the entry frame, since a handler or a thread printed it."""
    headers = list(_PYTHON_TRACEBACK.finditer(output))
    if not headers or not _PYTHON_ENTRY_FRAME.match(output, headers[-1].start()):
        return None
    exception = _PYTHON_EXCEPTION.search(output, headers[-1].end())
    return exception[1] if exception else None


def _find_node_exception(output: str) -> str | None:
    if not _NODE_TRAILER.search(output):
        return None
    # The report of an uncaught exception starts with its source line and a caret, after any earlier log output.
    report = re.split(r"(?m)^ *\^+$", output)[-1]
    exception = _NODE_EXCEPTION.search(report)
    return exception[0] if exception else "uncaught exception"


def _find_fatal_message(output: str) -> str | None:
    match = _FATAL_MESSAGE.search(output)
    return next(filter(None, match.groups()), "uncaught exception") if match else None
