"""A trial's working directory: copies the fixture into it, and computes the agent's changes."""

import os
import shutil
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from outcomegate.app.evals.diffs import BINARY_DETECTION_BYTES, FileChange, RenameDetector, compute_diff, is_binary
from outcomegate.core.text_files import get_encoding

TEMPORARY_PREFIX = "outcomegate-trial-"
MAX_FILE_BYTES = 64 * 2**20
_IGNORED_DIRECTORIES = frozenset(
    {
        ".git",
        ".hg",
        ".venv",
        "venv",
        "node_modules",
        "__pycache__",
        ".tox",
        ".pytest_cache",
        ".mypy_cache",
        ".ruff_cache",
    }
)


class _FileStat(NamedTuple):
    size: int
    mtime_ns: int
    ctime_ns: int


Snapshot = dict[str, _FileStat]
"""The metadata of each file and symbolic link, by relative path."""


class WorkingDirectory:
    """The directory `path` in which a trial's commands run.

    Its parent `root` also contains backups of the files that setup wrote. The initial content of any other file is
    read from `fixture`.
    """

    def __init__(self, root: Path, fixture: Path | None) -> None:
        self.path = root / "work"
        self._backup_directory = root / "after-setup"
        self._fixture = fixture
        self._fixture_snapshot: Snapshot = {}
        self._initial_snapshot: Snapshot = {}
        self._backup_paths: dict[str, Path] = {}

    def copy_fixture(self, private_paths: Collection[Path]) -> None:
        """Copy the fixture, without `private_paths` and their suffixed siblings, such as a store's `.token` file."""
        if self._fixture is None:
            self.path.mkdir()
            return

        def select_excluded_names(directory: str, names: list[str]) -> list[str]:
            stems = [path.name for path in (*private_paths, self.path.parent) if path.parent == Path(directory)]
            return [name for name in names if any(f"{name}.".startswith(f"{stem}.") for stem in stems)]

        shutil.copytree(self._fixture, self.path, symlinks=True, ignore=select_excluded_names)
        # A link into the fixture is retargeted to the working directory, so that the agent cannot modify the fixture.
        for path in _make_tree_writable(self.path):
            if path.is_symlink():
                target = Path(os.path.realpath(self._fixture / path.relative_to(self.path)))
                if target.is_relative_to(self._fixture):
                    target = self.path / target.relative_to(self._fixture)
                if Path(os.path.realpath(path)) != target:
                    path.unlink()
                    path.symlink_to(target)
        self._fixture_snapshot = self.take_snapshot()

    def save_initial_state(self) -> Snapshot:
        """Record the state with which `compute_changes` compares, and return its snapshot."""
        self._initial_snapshot = self.take_snapshot()
        for name, file_stat in self._initial_snapshot.items():
            if self._fixture_snapshot.get(name) != file_stat or (self.path / name).is_symlink():
                backup_path = self._backup_paths[name] = self._backup_directory / name
                backup_path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path / name, backup_path, follow_symlinks=False)
        return self._initial_snapshot

    def take_snapshot(self) -> Snapshot:
        """Return the current metadata of the files outside _IGNORED_DIRECTORIES."""
        snapshot, pending_directories = {}, [""]
        while pending_directories:
            directory = pending_directories.pop()
            # The agent may remove entries concurrently.
            with suppress(OSError), os.scandir(self.path / directory) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        if entry.name not in _IGNORED_DIRECTORIES:
                            pending_directories.append(f"{directory}{entry.name}/")
                    elif entry.is_symlink() or entry.is_file():
                        with suppress(FileNotFoundError):
                            info = entry.stat(follow_symlinks=False)
                            snapshot[directory + entry.name] = _FileStat(
                                info.st_size, info.st_mtime_ns, info.st_ctime_ns
                            )
        return snapshot

    def compute_changes(self) -> list[FileChange]:
        """Return a change for each file that was added, modified, renamed or removed since `save_initial_state`."""
        self.path.mkdir(parents=True, exist_ok=True)
        snapshot = self.take_snapshot()
        candidate_names = [
            name
            for name in sorted(self._initial_snapshot.keys() | snapshot.keys())
            if self._initial_snapshot.get(name) != snapshot.get(name) or name in self._backup_paths
        ]
        removed_files = {name: self._read_initial_content(name) for name in candidate_names if name not in snapshot}
        rename_detector = RenameDetector(removed_files)
        changes = []
        for name in (name for name in candidate_names if name in snapshot):
            new_content = _read_content(self.path / name)
            if name in self._initial_snapshot:
                if (old_content := self._read_initial_content(name)) != new_content or old_content is None:
                    changes.append(compute_diff(name, name, old_content, new_content))
            elif old_name := rename_detector.pop_source(new_content):
                changes.append(compute_diff(old_name, name, removed_files.pop(old_name), new_content))
            else:
                changes.append(compute_diff(None, name, b"", new_content))
        return changes + [compute_diff(name, None, content, b"") for name, content in removed_files.items()]

    def _read_initial_content(self, name: str) -> bytes | None:
        return _read_content(self._backup_paths.get(name) or (self._fixture or self._backup_directory) / name)


def remove_tree(root: Path) -> None:
    """Remove `root`, including read-only entries. Errors are ignored."""
    with suppress(OSError):
        _make_tree_writable(root)
    shutil.rmtree(root, ignore_errors=True)


def _make_tree_writable(root: Path) -> list[Path]:
    """Grant the owner read and write access to everything in `root`, and return the paths below it."""
    root.chmod(root.stat().st_mode | stat.S_IRWXU)
    paths = []
    for directory, subdirectory_names, file_names in os.walk(root):
        for path in (Path(directory, name) for name in (*subdirectory_names, *file_names)):
            mode = path.lstat().st_mode
            writable_mode = mode | (stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR | stat.S_IWUSR)
            if writable_mode != mode and not stat.S_ISLNK(mode):
                path.chmod(writable_mode)
            paths.append(path)
    return paths


def _read_content(path: Path) -> bytes | None:
    """Return the content of a file or the target of a link, or None if it is unreadable.

    Above MAX_FILE_BYTES, a text file is unreadable, and a binary file is represented by its first bytes and its size.
    """
    try:
        if path.is_symlink():
            return bytes(path.readlink())
        with path.open("rb") as file:
            if (size := path.stat().st_size) <= MAX_FILE_BYTES:
                return _convert_to_utf8(file.read())
            head = file.read(BINARY_DETECTION_BYTES)
            return head + b"%d" % size if is_binary(_convert_to_utf8(head)) else None
    except OSError:
        return None


def _convert_to_utf8(content: bytes) -> bytes:
    """Return UTF-16 or UTF-32 `content` that has a BOM as UTF-8, so that its NUL bytes do not classify it as binary."""
    encoding = get_encoding(content)
    return content.decode(encoding, "replace").encode() if encoding in ("utf-16", "utf-32") else content
