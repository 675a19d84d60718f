"""File access to a directory or an S3 prefix, with atomic writes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from pyarrow import ArrowException, fs

from outcomegate.core.atomic_files import remove_temporary_files, write_atomically
from outcomegate.core.errors import UserError
from outcomegate.core.locations import S3_PREFIX, resolve_location


@dataclass(frozen=True)
class Location:
    """A directory or an S3 prefix. It contains no credentials: each process resolves them from its environment."""

    uri: str

    @classmethod
    def parse(cls, text: str) -> Location:
        """Return the location for a path or `s3://` URI, or raise `UserError`."""
        try:
            return cls(resolve_location(text, Path()))
        except ValueError as error:
            raise UserError(str(error)) from None

    def describe(self, path: str) -> str:
        """Return the URI of `path` for messages, without the query string."""
        return f"{self.uri.partition('?')[0]}/{path}".rstrip("/")

    def list_files(self, directory: str = "") -> list[str]:
        """Return the paths of all files under `directory`, relative to this location."""
        with self._open_file_system("list", directory) as (file_system, root):
            selector = fs.FileSelector(f"{root}/{directory}".rstrip("/"), recursive=True, allow_not_found=True)
            return [info.path[len(root) + 1 :] for info in file_system.get_file_info(selector) if info.is_file]

    def has_file(self, path: str) -> bool:
        """Return whether `path` is an existing file."""
        with self._open_file_system("find", path) as (file_system, root):
            return bool(file_system.get_file_info(f"{root}/{path}").is_file)

    def read(self, path: str) -> bytes:
        """Return the content of the file at `path`."""
        with (
            self._open_file_system("read", path) as (file_system, root),
            file_system.open_input_file(f"{root}/{path}") as file,
        ):
            return bytes(file.read())

    def write(self, path: str, content: bytes) -> None:
        """Write `content` to `path` atomically, replacing any existing file."""
        with self._open_file_system("write", path) as (file_system, root):
            if self.uri.startswith(S3_PREFIX):
                with file_system.open_output_stream(f"{root}/{path}", compression=None) as upload:
                    upload.write(content)
            else:
                _write_durably(Path(root, path), content)

    @contextmanager
    def _open_file_system(self, action: str, path: str) -> Iterator[tuple[fs.FileSystem, str]]:
        try:
            yield _get_file_system(self.uri)
        except (OSError, ArrowException) as error:
            cause = getattr(error, "strerror", None) or error
            raise UserError(f"cannot {action} {self.describe(path)}: {cause}") from None


@lru_cache(maxsize=64)
def _get_file_system(uri: str) -> tuple[fs.FileSystem, str]:
    if not uri.startswith(S3_PREFIX):
        return fs.LocalFileSystem(), uri
    file_system, root = fs.FileSystem.from_uri(uri)
    return file_system, root


def _write_durably(path: Path, content: bytes) -> None:
    try:
        with write_atomically(path) as file:
            file.write(content)
    except FileNotFoundError:
        if not path.exists():  # Otherwise a concurrent export wrote the file and removed this temporary file.
            raise
    remove_temporary_files(path)
