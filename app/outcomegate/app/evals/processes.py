"""Runs commands in process groups that are terminated with the trial, or when the runner dies."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

_GRACE_PERIOD_SECONDS = 2
_MAX_OUTPUT_BYTES = 256 * 2**20
_POLL_INTERVAL_SECONDS = 0.05


class ExitResult(NamedTuple):
    """How a command ended."""

    status: int | None
    """None if the runner stopped the command."""
    message: str


class ProcessGroup:
    """`command`, started in a new session. Without `stderr_path`, both output streams go to `stdout_path`."""

    def __init__(
        self,
        command: Sequence[str],
        directory: Path,
        environment: Mapping[str, str],
        stdout_path: Path,
        stderr_path: Path | None = None,
        stdin: IO[bytes] | None = None,
    ) -> None:
        self._output_paths = [stdout_path, stderr_path or stdout_path]
        for path in self._output_paths:
            path.write_bytes(b"")
        with self._output_paths[0].open("ab") as stdout, self._output_paths[1].open("ab") as stderr:
            self._leader = subprocess.Popen(
                command,
                cwd=directory,
                env=environment,
                stdin=stdin or subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                start_new_session=True,
            )
        # `read` returns when the pipe closes, which happens even if the runner receives SIGKILL.
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -s KILL -- -{self._leader.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env={},
            start_new_session=True,
        )

    def wait_for_leader(self, timeout_seconds: float, poll_stop_reason: Callable[[], str | None]) -> ExitResult:
        """Return the exit result of the command. Its background processes continue until `terminate`.

        The group is terminated after `timeout_seconds`, at the output limit, or when `poll_stop_reason` returns one.
        """
        deadline = time.monotonic() + timeout_seconds
        while True:
            with suppress(subprocess.TimeoutExpired):
                status = self._leader.wait(_POLL_INTERVAL_SECONDS)
                if not self.is_alive():
                    self.terminate()
                return ExitResult(status, f"exit status {status}" if status >= 0 else f"ended by signal {-status}")
            stop_reason = poll_stop_reason()
            if time.monotonic() > deadline:
                stop_reason = f"timed out after {timeout_seconds:g} s"
            elif any(path.stat().st_size > _MAX_OUTPUT_BYTES for path in self._output_paths):
                stop_reason = f"output exceeded the limit of {_MAX_OUTPUT_BYTES // 2**20} MiB"
            if stop_reason:
                self.terminate()
                return ExitResult(None, stop_reason)

    def wait_for_exit(self) -> None:
        """Wait up to the grace period for the whole group to exit. A child process may still be exporting spans."""
        deadline = time.monotonic() + _GRACE_PERIOD_SECONDS
        while self.is_alive() and time.monotonic() < deadline:
            time.sleep(_POLL_INTERVAL_SECONDS / 5)

    def terminate(self) -> None:
        """Send SIGTERM to the group, and SIGKILL after the grace period. Idempotent."""
        if self._watchdog.returncode is None:
            self._send_signal(signal.SIGTERM)
            self.wait_for_exit()
            self._send_signal(signal.SIGKILL)
            self._leader.wait()
            self._watchdog.kill()
            self._watchdog.communicate()

    def is_alive(self) -> bool:
        """Return whether any process of the group is running."""
        self._leader.poll()
        return self._watchdog.returncode is None and self._send_signal(0)

    def _send_signal(self, signal_number: int) -> bool:
        try:
            os.killpg(self._leader.pid, signal_number)
        except ProcessLookupError, PermissionError:
            return False
        return True


def to_os_string(text: str) -> str:
    """Return an argument or variable value that a subprocess receives as the UTF-8 of `text`, in any locale."""
    return os.fsdecode(text.encode())


def read_excerpt(path: Path, max_bytes: int) -> str:
    """Return the text of the file at `path`, omitting its middle if it exceeds `max_bytes`."""
    with path.open("rb") as file:
        omitted_bytes = path.stat().st_size - max_bytes
        if omitted_bytes <= 0:
            return file.read(max_bytes).decode(errors="replace")
        head = file.read(max_bytes // 2)
        file.seek(omitted_bytes, os.SEEK_CUR)
        separator = f"\n[{omitted_bytes:,} bytes left out]\n".encode()
        return (head + separator + file.read(max_bytes)).decode(errors="replace")
