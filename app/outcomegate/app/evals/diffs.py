"""Line diffs and rename detection for the files that an agent changed."""

from collections import Counter
from collections.abc import Mapping
from difflib import SequenceMatcher
from itertools import islice, takewhile
from typing import NamedTuple

BINARY_DETECTION_BYTES = 8000
_MAX_NUL_BYTES_IN_TEXT = 3
_MAX_LINE_PAIRS = 1_000_000
_CONTEXT_LINES = 3
_MAX_RENAME_CANDIDATES = 20


class FileChange(NamedTuple):
    """The diff of one file."""

    path: str
    patch: str
    added: list[str]
    removed: list[str]
    is_known: bool = True
    """False if a version was unreadable or too large, so that `added` and `removed` are empty."""


class RenameDetector:
    """Matches a new file to a removed file with which it has over half of its lines in common."""

    def __init__(self, removed_files: Mapping[str, bytes | None]) -> None:
        self._lines_by_path = {path: set((content or b"").splitlines()) for path, content in removed_files.items()}
        self._paths_by_line: dict[bytes, list[str]] = {}
        for path, lines in self._lines_by_path.items():
            for line in lines:
                self._paths_by_line.setdefault(line, []).append(path)

    def pop_source(self, content: bytes | None) -> str | None:
        """Return the path of the removed file that `content` matches, or None. No path is returned twice."""
        lines = set((content or b"").splitlines()) if self._lines_by_path else set()
        match_counts = Counter(
            path for line in lines for path in self._paths_by_line.get(line, [])[:_MAX_RENAME_CANDIDATES]
        )
        candidates = (path for path, _ in match_counts.most_common() if path in self._lines_by_path)
        for path in islice(candidates, _MAX_RENAME_CANDIDATES):
            old_lines = self._lines_by_path[path]
            if 2 * len(lines & old_lines) > max(len(lines), len(old_lines)):
                del self._lines_by_path[path]
                return path
        return None


def compute_diff(
    old_path: str | None, new_path: str | None, old_content: bytes | None, new_content: bytes | None
) -> FileChange:
    """Return the change from `old_content` to `new_content`.

    A path is None if that version does not exist. A content is None if it could not be read.
    """
    path = new_path or old_path or ""
    header = f"--- {f'a/{old_path}' if old_path else '/dev/null'}\n+++ {f'b/{path}' if new_path else '/dev/null'}\n"
    if old_content is None or new_content is None:
        return FileChange(path, f"{header}too large to compare, or unreadable\n", [], [], is_known=False)
    if is_binary(new_content):
        return FileChange(path, f"{header}binary file\n", [], _decode_lines(old_content))
    old_lines, new_lines = _decode_lines(old_content), _decode_lines(new_content)
    prefix_length = max(_count_common_prefix(old_lines, new_lines) - _CONTEXT_LINES, 0)
    old_lines, new_lines = old_lines[prefix_length:], new_lines[prefix_length:]
    suffix_length = max(_count_common_prefix(old_lines[::-1], new_lines[::-1]) - _CONTEXT_LINES, 0)
    old_lines, new_lines = old_lines[: len(old_lines) - suffix_length], new_lines[: len(new_lines) - suffix_length]
    if len(old_lines) * len(new_lines) <= _MAX_LINE_PAIRS:
        diff_lines = _build_unified_diff(old_lines, new_lines, prefix_length)
    else:
        diff_lines = _build_multiset_diff(old_lines, new_lines)
    added, removed = ([line[1:] for line in diff_lines if line[0] == sign] for sign in "+-")
    return FileChange(path, header + "".join(f"{line}\n" for line in diff_lines), added, removed)


def is_binary(content: bytes) -> bool:
    """Return whether `content` is binary. A few NUL bytes are not enough: many languages allow them in comments."""
    return content.count(b"\0", 0, BINARY_DETECTION_BYTES) > _MAX_NUL_BYTES_IN_TEXT


def _decode_lines(content: bytes) -> list[str]:
    return [] if is_binary(content) else [line.decode("utf-8-sig", "replace") for line in content.splitlines()]


def _count_common_prefix(old_lines: list[str], new_lines: list[str]) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(old_lines, new_lines, strict=False)))


def _build_unified_diff(old_lines: list[str], new_lines: list[str], line_offset: int) -> list[str]:
    diff_lines = []
    for hunk in SequenceMatcher(None, old_lines, new_lines, autojunk=False).get_grouped_opcodes(_CONTEXT_LINES):
        old_range, new_range = (
            f"{line_offset + start + (end > start)},{end - start}"
            for start, end in ((hunk[0][1], hunk[-1][2]), (hunk[0][3], hunk[-1][4]))
        )
        diff_lines.append(f"@@ -{old_range} +{new_range} @@")
        for opcode, old_start, old_end, new_start, new_end in hunk:
            diff_lines += [(" " if opcode == "equal" else "-") + line for line in old_lines[old_start:old_end]]
            diff_lines += [] if opcode == "equal" else ["+" + line for line in new_lines[new_start:new_end]]
    return diff_lines


def _build_multiset_diff(old_lines: list[str], new_lines: list[str]) -> list[str]:
    """Return a diff that ignores line order. It takes linear time, whereas SequenceMatcher takes quadratic time."""
    old_counts, new_counts = Counter(old_lines), Counter(new_lines)
    return [
        "@@ lines in no order @@",
        *("-" + line for line in (old_counts - new_counts).elements()),
        *("+" + line for line in (new_counts - old_counts).elements()),
    ]
