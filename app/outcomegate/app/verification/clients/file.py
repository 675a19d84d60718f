"""The `file` verifier: checks the existence, content and hash of a file inside a root directory."""

import hashlib
import re
from pathlib import Path
from stat import S_ISREG

from outcomegate.app.verification.clients.binding import BoundValues, SecretMasker, Template, UnavailableError
from outcomegate.app.verification.clients.protocol import Observation
from outcomegate.core.config.verifiers import FileVerifier

_CHUNK_BYTES = 2**20


class FileClient:
    """Reads files under `verifier.root`, which is relative to `base_directory`."""

    def __init__(self, verifier: FileVerifier, base_directory: Path, masker: SecretMasker) -> None:
        self._root = base_directory / Path(masker.expand_secrets(verifier.root, "root")).expanduser()
        self._path = Template(verifier.path, "path", masker)
        self._contains = Template(verifier.contains, "contains", masker) if verifier.contains else None
        self._sha256 = Template(verifier.sha256, "sha256", masker) if verifier.sha256 else None
        self._is_probe = verifier.kind == "progress"

    def fetch_observation(self, values: BoundValues) -> Observation:
        """Return one match if the file exists and satisfies `contains` and `sha256`, else none."""
        name = self._path.render_text(values)
        expected_text = self._contains.render_text(values) if self._contains else None
        expected_hash = self._sha256.render_text(values).lower() if self._sha256 else None
        if expected_hash and not re.fullmatch("[0-9a-f]{64}", expected_hash):
            raise UnavailableError("the value of sha256 is not 64 hexadecimal digits")
        path = self._resolve_inside_root(name)
        try:
            if not S_ISREG(path.stat().st_mode):
                raise UnavailableError(f"{name} is not a regular file")
        except FileNotFoundError, NotADirectoryError:
            return Observation(0, f"{name} does not exist")
        if self._is_probe:
            return Observation(1, f"{name} exists", _hash_file(path))
        if expected_text and not _contains_bytes(path, expected_text.encode()):
            return Observation(0, f"{name} does not contain the expected text")
        if expected_hash and _hash_file(path) != expected_hash:
            return Observation(0, f"{name} does not have the expected sha256")
        return Observation(1, f"{name} {'is as expected' if expected_text or expected_hash else 'exists'}")

    def close(self) -> None:
        """Do nothing: no file stays open between checks."""

    def _resolve_inside_root(self, name: str) -> Path:
        """Return the real path of `name`, which must be inside `root` and the literal directory prefix of `path`."""
        if not self._root.is_dir():
            raise UnavailableError(f"root ({self._root}) is not an existing directory")
        path = (self._root / name).resolve()
        for directory in (self._root, self._root / self._path.prefix.rpartition("/")[0]):
            if not path.is_relative_to(directory.resolve()):
                raise UnavailableError(f"path ({name}) resolves outside {directory}")
        return path


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _contains_bytes(path: Path, expected: bytes) -> bool:
    with path.open("rb") as file:
        window = b""
        while chunk := file.read(_CHUNK_BYTES):
            window = window[-len(expected) :] + chunk
            if expected in window:
                return True
    return False
