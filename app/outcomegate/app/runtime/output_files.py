"""Validates and opens user-specified output paths, so that no write overwrites a store or its side files."""

from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import BinaryIO

from outcomegate.core.atomic_files import write_atomically
from outcomegate.core.errors import UserError

RUNS_SUFFIX = ".runs"
SIDE_FILE_SUFFIXES = (
    *(".wal", ".wal.checkpoint", ".wal.recovery", ".cache", ".cache.wal", ".tmp"),
    *(".key", ".token", ".server", ".lock", ".runners", RUNS_SUFFIX),
)
_DUCKDB_MAGIC_OFFSET, _DUCKDB_MAGIC = 8, b"DUCK"


def check_output_path(path: Path, store: Path) -> None:
    """Raise UserError if `path` is `store`, another DuckDB database, or a side file of either."""
    check_outside_store(path, store)
    if _is_database(path):
        raise UserError(f"{path} is a store or another DuckDB database: specify another file")


def check_outside_store(path: Path, store: Path, suffixes: Collection[str] = SIDE_FILE_SUFFIXES) -> None:
    """Raise UserError if `path` is `store`, or is or lies in a side file of any store with one of `suffixes`.

    Call it before this process opens `store`: closing any descriptor of the file releases DuckDB's POSIX lock.
    """
    resolved_path = path.resolve()
    if resolved_path == store or _is_same_file(path, store):
        raise UserError(f"{path} is the store in use: specify another path")
    candidates = {path.parent.resolve() / path.name, resolved_path, *resolved_path.parents}
    for suffix in suffixes:
        owners = [Path(str(name).removesuffix(suffix)) for name in candidates if name.name.endswith(suffix)]
        if _is_same_file(path, Path(f"{store}{suffix}")):
            owners.append(store)
        for owner in owners:
            if owner == store or _is_database(owner):
                raise UserError(f"{path} belongs to the store {owner}, as its {suffix} side file: specify another path")


@contextmanager
def open_output(path: Path) -> Iterator[BinaryIO]:
    """Yield a file for `path`. A regular file is replaced atomically; a descriptor, pipe or device is streamed to."""
    try:
        with _select_writer(path) as file:
            yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror or error}") from None


def _select_writer(path: Path) -> AbstractContextManager[BinaryIO]:
    try:
        path.stat()
    except FileNotFoundError:
        return write_atomically(path.resolve())
    if (descriptor := _find_descriptor(path)) is not None:
        return open(descriptor, "wb", closefd=False)
    return write_atomically(path.resolve()) if path.is_file() else path.open("wb")


def _find_descriptor(path: Path) -> int | None:
    """Return the descriptor that `path` names, as `/dev/stdout` does. The shell may have opened a file on it."""
    if path.name.isdecimal() and path.parent.resolve() == Path("/dev/fd").resolve():
        return int(path.name)
    return _find_descriptor(path.parent / path.readlink()) if path.is_symlink() else None


def _is_same_file(path: Path, other_path: Path) -> bool:
    return path.exists() and other_path.exists() and path.samefile(other_path)


def _is_database(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        file.seek(_DUCKDB_MAGIC_OFFSET)
        return file.read(len(_DUCKDB_MAGIC)) == _DUCKDB_MAGIC
