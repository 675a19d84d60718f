"""Sums a report row's counts and amounts by task, as the input of intervals and comparisons."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from outcomegate.analyzer.gate.selection_queries import SelectedTrials
from outcomegate.analyzer.statistics.estimators import TaskCounts

_FRACTIONAL_COLUMNS = ("covered_usd", "score")


class _LazySelection(dict[str, NDArray[Any]]):
    """The elements of each of `columns` at `indices`, copied when the column is first read."""

    def __init__(self, columns: Mapping[str, NDArray[Any]], indices: NDArray[Any]) -> None:
        self._columns, self._indices = columns, indices

    def __missing__(self, name: str) -> NDArray[Any]:
        return self.setdefault(name, self._columns[name][self._indices])


@dataclass(frozen=True)
class TaskTotals:
    """Columns of `trial_counts`, or expressions over them, summed by task. A trial with no task id is a separate task.

    Tasks are ordered by `task_key`, a hash of the id, so a floating-point sum does not depend on storage order.
    """

    columns: Mapping[str, NDArray[Any]]
    single_task_trials: TaskTotals | None = None
    """If there is only one task, the same columns for each of its trials."""

    def __getitem__(self, column: str) -> NDArray[np.float64]:
        return self.columns[column].astype(np.float64, copy=False)

    def __len__(self) -> int:
        return len(self.columns["task_key"])

    @property
    def independent_units(self) -> TaskTotals:
        """The statistically independent units: the tasks, or the trials of a single task."""
        return self.single_task_trials or self

    def select_tasks(self, indices: NDArray[Any]) -> TaskTotals:
        """Return the tasks at `indices`, which may also be a boolean mask."""
        return TaskTotals(_LazySelection(self.columns, indices))

    def count_tasks(self) -> list[TaskCounts]:
        """Return the number of tasks for each pair of finished and verified trial counts. Only tasks with ids count."""
        mask = self.columns["has_task_id"] & (self.columns["finished"] > 0)
        finished, verified = (self.columns[name][mask].astype(np.int64) for name in ("finished", "finished_verified"))
        pairs, counts = np.unique(finished << 32 | verified, return_counts=True)
        return list(
            map(TaskCounts, (pairs >> 32).tolist(), (pairs & 0xFFFFFFFF).tolist(), counts.tolist(), strict=True)
        )


def read_task_totals(
    selected: SelectedTrials, columns: Collection[str], *, group_in_sql: bool
) -> dict[int, TaskTotals]:
    """Return the sums of `columns` for each `row_key`.

    `group_in_sql` does not change the result. It is faster for few tasks, and sorting in NumPy is faster for many.
    """
    totals = _sum_by_key(selected, "task_key", columns, "true", group_in_sql=group_in_sql)
    if row_keys := [key for key, tasks in totals.items() if len(tasks) == 1 and tasks["trial_count"][0] > 1]:
        by_trial = _sum_by_key(selected, "trial_key", columns, f"row_key in {(*row_keys,)}", group_in_sql=False)
        for key, trials in by_trial.items():
            totals[key] = TaskTotals(totals[key].columns, trials)
    return totals


def _sum_by_key(
    selected: SelectedTrials, key_column: str, columns: Collection[str], condition: str, *, group_in_sql: bool
) -> dict[int, TaskTotals]:
    """Return the sums of `columns` by `key_column` over the trials that satisfy `condition`, for each `row_key`."""
    names = sorted({"trial_count", "has_task_id", "finished", "finished_verified", *columns})
    # Fractions are summed as whole billionths, which floats represent exactly, so the order of addition is irrelevant.
    expressions = [f"coalesce({f'round({name} * 1e9)' if name in _FRACTIONAL_COLUMNS else name}, 0)" for name in names]
    if group_in_sql:
        expressions = [f"sum({expression}::double)" for expression in expressions]
    select_list = ", ".join(f"{expression} as value_{index}" for index, expression in enumerate(expressions))
    table = selected.fetch_table(
        f"select row_key, {key_column}, {select_list} from trial_counts"
        f" where is_charged and {condition} {'group by all' if group_in_sql else ''}"
    )
    row_keys, task_keys, *arrays = (column.to_numpy() for column in table.columns)
    values = dict(zip(names, arrays, strict=True))
    empty_columns = {name: array[:0] for name, array in values.items()}
    empty_totals = TaskTotals(empty_columns | {"task_key": task_keys[:0], "has_task_id": task_keys[:0] > 0})
    totals = defaultdict(lambda: empty_totals)
    row_order = np.argsort(row_keys)
    for row_indices in np.split(row_order, _find_run_starts(row_keys[row_order]))[1:]:
        indices = row_indices[np.argsort(task_keys[row_indices])]
        starts = _find_run_starts(task_keys[indices])
        sums = {name: array[indices] for name, array in values.items()}
        if len(starts) < len(indices):
            sums = {name: np.add.reduceat(array, starts, dtype=np.float64) for name, array in sums.items()}
        sums |= {name: sums[name] / 1e9 for name in _FRACTIONAL_COLUMNS if name in sums}
        sums |= {"task_key": task_keys[indices[starts]], "has_task_id": sums["has_task_id"] > 0}
        totals[int(row_keys[indices[0]])] = TaskTotals(sums)
    return totals


def _find_run_starts(sorted_keys: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return the index at which each run of equal `sorted_keys` begins."""
    first_element = np.ones(min(len(sorted_keys), 1), bool)
    return np.flatnonzero(np.concatenate([first_element, sorted_keys[1:] != sorted_keys[:-1]]))
