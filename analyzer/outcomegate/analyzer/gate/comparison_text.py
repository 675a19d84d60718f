"""The text of a baseline comparison, for check messages and reports."""

from collections.abc import Sequence

from outcomegate.analyzer.gate.report import Difference, Ratio
from outcomegate.core.formatting import UNKNOWN, format_number, format_percentage_points, pluralize

NO_BASELINE_MESSAGE = "there is no baseline to compare with"


def format_difference(difference: Difference, limit: float = 0) -> str:
    """Return `difference` and its interval in points, with enough digits to distinguish them from `limit`."""
    if difference.difference is None or difference.low is None or difference.high is None:
        return UNKNOWN
    estimate, low, high = (
        format_percentage_points(value, limit) for value in (difference.difference, difference.low, difference.high)
    )
    return f"{estimate} points (95%: {low} to {high})"


def format_ratio(ratio: Ratio) -> str:
    """Return `ratio` and its interval, with enough digits to distinguish them from 1."""
    if ratio.ratio is None:
        return UNKNOWN
    interval_text = "too few tasks for an interval"
    if ratio.low is not None and ratio.high is not None:
        interval_text = f"95%: {format_number(ratio.low, 1, 2)}x to {format_number(ratio.high, 1, 2)}x"
    return f"{format_number(ratio.ratio, 1, 2)}x ({interval_text})"


def describe_more_trials(more_trials: int) -> str:
    """Return the message that `more_trials` further trials would make a comparison conclusive."""
    return f"about {pluralize(more_trials, 'more trial')} of each variant, on further tasks, would decide it"


def format_truncated_list(names: Sequence[str], total_count: int) -> str:
    """Return `names`, followed by how many of `total_count` are omitted."""
    return ", ".join(names) + (f" and {total_count - len(names):,} more" if total_count > len(names) else "")
