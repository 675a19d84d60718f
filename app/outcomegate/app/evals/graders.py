"""Converts each grader's result into a grade. An undetermined result is `unavailable`."""

import re
from collections.abc import Sequence
from fnmatch import fnmatch

from outcomegate.app.evals.diffs import FileChange
from outcomegate.app.evals.journal import Grade
from outcomegate.app.evals.judge import JudgeResult
from outcomegate.app.evals.processes import ExitResult
from outcomegate.app.evals.schema import ForbiddenGrader, JudgeGrader, ShellGrader, TrajectoryGrader
from outcomegate.app.evals.scoring.trajectory import ToolCall, score_trajectory

_UNAVAILABLE_EXIT_STATUSES = (None, 126, 127)
"""Stopped by the runner, not executable, and command not found."""
_MAX_CALLS_IN_DETAIL = 30


def grade_command_exit(grader: ShellGrader, exit_result: ExitResult, output: str) -> Grade:
    """Return the grade for the `exit_result` of the grader's command, with `output` in its detail."""
    status = exit_result.status
    return Grade(
        status="unavailable" if status in _UNAVAILABLE_EXIT_STATUSES else "failed" if status else "verified",
        detail=f"{grader.cmd.strip()}: {exit_result.message}\n{output}".strip(),
    )


def grade_changes(grader: ForbiddenGrader, changes: Sequence[FileChange]) -> Grade:
    """Return a grade that is `failed` if a line in `changes` matches the grader's pattern."""
    pattern = re.compile(grader.pattern)
    selected_changes = [change for change in changes if any(fnmatch(change.path, path) for path in grader.paths)]
    for change in selected_changes:
        for line in change.added if grader.lines == "added" else change.removed:
            if pattern.search(line):
                message = grader.message or f"a line matches {grader.pattern}"
                return Grade(status="failed", detail=f"{message} ({_format_path(change)}: {line.strip()[:200]})")
    if unknown_change := next((change for change in selected_changes if not change.is_known), None):
        detail = f"{_format_path(unknown_change)} is too large to search, or unreadable"
        return Grade(status="unavailable", detail=detail)
    return Grade(status="verified", detail=f"no {grader.lines} line matches {grader.pattern}")


def grade_judge_result(grader: JudgeGrader, result: JudgeResult) -> Grade:
    """Return a grade that is `verified` if `result.score` is at least the grader's threshold."""
    score = result.score
    return Grade(
        status="unavailable" if score is None else "verified" if score >= grader.threshold else "failed",
        score=score,
        detail=result.reason[:2000],
        version=result.version,
    )


def grade_trajectory(grader: TrajectoryGrader, actual_calls: Sequence[ToolCall] | None) -> Grade:
    """Return the grade for `actual_calls`, which is None if the agent sent no telemetry."""
    if actual_calls is None:
        return Grade(status="unavailable", detail="the agent sent no telemetry, so its tool calls are unknown")
    expected_calls = [ToolCall(name=call.name, arguments=call.arguments) for call in grader.expected_tools or []]
    low, high = score_trajectory(grader.match, expected_calls, actual_calls, grader.arguments)
    summary = f"expected {_format_calls(expected_calls)}; called {_format_calls(actual_calls)}"
    if low < grader.threshold <= high:
        return Grade(status="unavailable", detail=f"the telemetry lacks the arguments or the name of a call: {summary}")
    return Grade(
        status="verified" if low >= grader.threshold else "failed",
        score=low,
        detail=f"{grader.match} is {low:.3g}: {summary}",
    )


def _format_calls(calls: Sequence[ToolCall]) -> str:
    names = ", ".join(call.name or "?" for call in calls[:_MAX_CALLS_IN_DETAIL]) or "nothing"
    return names + (f" and {len(calls) - _MAX_CALLS_IN_DETAIL:,} more" if len(calls) > _MAX_CALLS_IN_DETAIL else "")


def _format_path(change: FileChange) -> str:
    """Return the path as valid Unicode. A file name that is not UTF-8 contains surrogates."""
    return change.path.encode(errors="replace").decode()
