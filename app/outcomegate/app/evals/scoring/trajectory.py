"""Scores actual tool calls against expected ones. An actual call matches at most one expected call."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel

MatchMode = Literal["exact", "in_order", "any_order", "precision", "recall", "single_tool"]
ArgumentMode = Literal["exact", "subset", "ignore"]

_Candidates = list[list[int]]
"""For each expected call, the ascending indexes of the actual calls that match it."""


class ToolCall(BaseModel):
    """A tool call. None is a wildcard in an expected call, and means "not recorded" in an actual call."""

    name: str | None
    arguments: Any = None


class ScoreBounds(NamedTuple):
    """The score if no unrecorded name or argument matches, and the score if all of them match."""

    low: float
    high: float


def score_trajectory(
    match_mode: MatchMode,
    expected_calls: Sequence[ToolCall],
    actual_calls: Sequence[ToolCall],
    argument_mode: ArgumentMode,
) -> ScoreBounds:
    """Return the bounds of the score, from 0 to 1, of `actual_calls` against `expected_calls`."""
    matrix = [[_match_call(actual, expected, argument_mode) for actual in actual_calls] for expected in expected_calls]

    def compute_score(unrecorded_matches: bool) -> float:
        candidates = [
            [index for index, is_match in enumerate(row) if is_match or (is_match is None and unrecorded_matches)]
            for row in matrix
        ]
        return float(_SCORERS[match_mode](candidates, len(actual_calls)))

    return ScoreBounds(compute_score(False), compute_score(True))


def _match_call(actual: ToolCall, expected: ToolCall, argument_mode: ArgumentMode) -> bool | None:
    """Return whether `actual` matches `expected`, or None if that depends on an unrecorded name or argument."""
    if actual.name != expected.name:
        return None if actual.name is None else False
    if expected.arguments is None or argument_mode == "ignore":
        return True
    if not isinstance(actual.arguments, dict):
        return None
    arguments = {
        key: value for key, value in actual.arguments.items() if argument_mode == "exact" or key in expected.arguments
    }
    return _is_json_equal(arguments, expected.arguments)


def _is_json_equal(left: Any, right: Any) -> bool:
    """Return whether two values are equal as JSON, where 1 equals 1.0 but not true."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_is_json_equal(value, right[key]) for key, value in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_is_json_equal, left, right, strict=True))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def _count_matches(candidates: _Candidates) -> int:
    """Return the size of a maximum bipartite matching, computed with augmenting paths."""
    expected_by_actual: dict[int, int] = {}

    def augment_matching(expected_index: int, visited: set[int]) -> bool:
        for index in sorted(candidates[expected_index], key=expected_by_actual.__contains__):
            if index not in visited:
                visited.add(index)
                if index not in expected_by_actual or augment_matching(expected_by_actual[index], visited):
                    expected_by_actual[index] = expected_index
                    return True
        return False

    return sum(augment_matching(expected_index, set()) for expected_index in range(len(candidates)))


def _is_exact_match(candidates: _Candidates, actual_count: int) -> bool:
    return len(candidates) == actual_count and all(index in indexes for index, indexes in enumerate(candidates))


def _is_subsequence(candidates: _Candidates, actual_count: int) -> bool:
    last_index = -1
    for indexes in candidates:
        last_index = next((index for index in indexes if index > last_index), actual_count)
    return last_index < actual_count


def _compute_precision(candidates: _Candidates, actual_count: int) -> float:
    return _count_matches(candidates) / actual_count if actual_count else not candidates


_SCORERS: dict[MatchMode, Callable[[_Candidates, int], float]] = {
    "exact": _is_exact_match,
    "in_order": _is_subsequence,
    "any_order": lambda candidates, _: _count_matches(candidates) == len(candidates),
    "precision": _compute_precision,
    "recall": lambda candidates, _: _count_matches(candidates) / len(candidates) if candidates else 1,
    "single_tool": lambda candidates, _: any(candidates),
}
