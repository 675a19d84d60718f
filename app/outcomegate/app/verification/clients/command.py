"""The `command` verifier: runs a program without a shell and maps its exit code to a verdict."""

import hashlib
import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from io import BufferedRandom
from pathlib import Path
from tempfile import TemporaryFile

from outcomegate.app.verification.clients.binding import BoundValues, SecretMasker, Template, UnavailableError
from outcomegate.app.verification.clients.crashes import find_uncaught_exception
from outcomegate.app.verification.clients.protocol import Observation
from outcomegate.core.config.verifiers import CommandVerifier

_TAIL_BYTES = 2**20
_MAX_LINE_LENGTH = 200
_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH|WEBHOOK", re.IGNORECASE)
_MIN_INHERITED_SECRET_LENGTH = 6


class CommandClient:
    """Runs `verifier.command` in `base_directory`, once for each check."""

    def __init__(self, verifier: CommandVerifier, base_directory: Path, masker: SecretMasker) -> None:
        self._verifier, self._base_directory, self._masker = verifier, base_directory, masker
        self._argument_templates = [Template(argument, "command", masker) for argument in verifier.command]
        self._env_templates = {name: Template(value, f"env.{name}", masker) for name, value in verifier.env.items()}
        self._inherited_env = {name: value for name, value in os.environ.items() if not name.startswith("OUTCOMEGATE_")}
        self._running_processes: set[subprocess.Popen[bytes]] = set()
        for name, value in os.environ.items():
            masker.add_url_credentials(value)
            if _SECRET_NAME.search(name) and len(value) >= _MIN_INHERITED_SECRET_LENGTH:
                masker.add_secret(value)

    def fetch_observation(self, values: BoundValues) -> Observation:
        """Return one match for exit code 0 and none for 1. Any other exit code, or a crash, is unavailable."""
        with TemporaryFile() as stdin_file, TemporaryFile() as stdout_file, TemporaryFile() as stderr_file:
            stdin_file.write(json.dumps(values.values_by_name).encode())
            stdin_file.seek(0)
            process = subprocess.Popen(
                self._build_arguments(values),
                stdin=stdin_file,
                stdout=stdout_file,
                stderr=stderr_file,
                cwd=self._base_directory,
                env=self._build_environment(values),
                start_new_session=True,
            )
            exit_code = self._wait_for_exit(process)
            stdout, stderr = _read_tail(stdout_file), _read_tail(stderr_file) if exit_code else ""
            if exit_code == 1 and (exception := find_uncaught_exception(stdout, stderr)):
                raise UnavailableError(f"the command crashed: {exception}")
            last_line = self._get_last_line(stderr) or self._get_last_line(stdout)
            detail = f"exit {exit_code}: {last_line}" if last_line else f"exit {exit_code}"
            if exit_code not in ((0,) if self._verifier.kind == "progress" else (0, 1)):
                raise UnavailableError(detail)
            stdout_file.seek(0)
            return Observation(1 - exit_code, detail, hashlib.file_digest(stdout_file, "sha256").hexdigest())

    def close(self) -> None:
        """Kill the programs that are still running."""
        for process in list(self._running_processes):
            _kill_process_group(process)

    def _build_arguments(self, values: BoundValues) -> list[str]:
        arguments: list[str] = []
        for template in self._argument_templates:
            argument = template.render_text(values)
            is_option = argument.startswith("-") and not re.fullmatch(r"-\d+(\.\d+)?", argument)
            if is_option and not template.prefix and "--" not in self._verifier.command[: len(arguments)]:
                raise UnavailableError(
                    f'the value of {template.names[0]!r} would be parsed as an option: put "--" before it in command'
                )
            arguments.append(argument)
        return arguments

    def _build_environment(self, values: BoundValues) -> dict[str, str]:
        identifiers = {
            f"OUTCOMEGATE_{name.upper()}": value for name, value in values.identifiers.items() if value is not None
        }
        configured = {name: template.render_text(values) for name, template in self._env_templates.items()}
        return self._inherited_env | identifiers | configured

    def _wait_for_exit(self, process: subprocess.Popen[bytes]) -> int:
        self._running_processes.add(process)
        try:
            return process.wait(self._verifier.timeout.total_seconds())
        except subprocess.TimeoutExpired:
            _kill_process_group(process)
            process.wait()
            raise TimeoutError from None
        finally:
            self._running_processes.discard(process)

    def _get_last_line(self, output: str) -> str:
        """Return the end of the last line of `output`. Masking comes first, as truncation could split a secret."""
        return self._masker.mask_secrets(output.strip().rpartition("\n")[2])[-_MAX_LINE_LENGTH:]


def _read_tail(stream: BufferedRandom) -> str:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
    return stream.read().decode(errors="replace")


def _kill_process_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
