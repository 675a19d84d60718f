"""The pass@k and pass^k estimators over tasks with repeated trials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

MAX_K = 1000


class TaskCounts(NamedTuple):
    """A group of `task_count` tasks that each had `trial_count` trials, of which `verified_count` were verified."""

    trial_count: int
    verified_count: int
    task_count: int


def estimate_pass_hat_k(groups: Sequence[TaskCounts]) -> dict[str, float]:
    """Return, by k, the probability that all of k trials succeed, averaged over the tasks of `groups`.

    This is the estimator of tau-bench (arXiv:2406.12045). k runs up to the lowest `trial_count`, at most `MAX_K`.
    """
    if not groups:
        return {}
    trial_counts, verified_counts, task_counts = np.array(sorted(groups)).T[:, :, np.newaxis]
    draw_counts = np.arange(min(MAX_K, trial_counts.min()))
    probabilities = np.cumprod((verified_counts - draw_counts).clip(min=0) / (trial_counts - draw_counts), axis=1)
    means = (probabilities * task_counts).sum(axis=0) / task_counts.sum()
    return {str(k): mean for k, mean in enumerate(means.tolist(), 1)}


def estimate_pass_at_k(groups: Sequence[TaskCounts]) -> dict[str, float]:
    """Return, by k, the probability that any of k trials succeeds, averaged over the tasks of `groups`."""
    failures = [group._replace(verified_count=group.trial_count - group.verified_count) for group in groups]
    return {k: round(1 - all_fail, 15) for k, all_fail in estimate_pass_hat_k(failures).items()}
