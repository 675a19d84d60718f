"""Command output: results on standard output or in a file, status messages on standard error, and exit codes."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from outcomegate.app.runtime.output_files import open_output

ERROR_EXIT_CODE = 2
VERDICT_EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}


def write_output(result: str | bytes | Iterator[bytes], output: Path | None = None) -> None:
    """Write `result` to the file `output`, or to standard output if `output` is None."""
    content = result.encode() if isinstance(result, str) else result
    with open_output(output) if output else nullcontext(sys.stdout.buffer) as stream:
        stream.writelines([content] if isinstance(content, bytes) else content)
        stream.flush()


def print_status(message: str) -> None:
    """Print `message` to standard error, so that standard output contains only the result."""
    print(message, file=sys.stderr, flush=True)
