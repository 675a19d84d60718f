"""Atomic file replacement: after a crash, the path has either its complete old or its complete new content."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

_TEMPORARY_SUFFIX = ".draft"
_MAX_PREFIX_LENGTH = 56  # At four bytes per character, the temporary name stays within 255 bytes.


@contextmanager
def write_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield an owner-only temporary file, which replaces `path` if the block succeeds and is removed otherwise."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(_TEMPORARY_SUFFIX, _build_temporary_prefix(path), path.parent)
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        replace_durably(Path(name), path)
    finally:
        Path(name).unlink(missing_ok=True)


def remove_temporary_files(path: Path) -> None:
    """Remove the temporary files of killed or concurrent writers of `path`, whose name must not be a glob."""
    for temporary_path in path.parent.glob(f"{_build_temporary_prefix(path)}*{_TEMPORARY_SUFFIX}"):
        temporary_path.unlink(missing_ok=True)


def replace_durably(temporary_path: Path, path: Path) -> None:
    """Rename `temporary_path` to `path`, and flush both the content and the directory entry to disk."""
    _fsync_path(temporary_path)
    temporary_path.replace(path)
    _fsync_path(path.parent)


def _build_temporary_prefix(path: Path) -> str:
    """Return a prefix with a leading dot, since readers of Parquet directories skip such names."""
    return f".{path.stem[:_MAX_PREFIX_LENGTH]}."


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
