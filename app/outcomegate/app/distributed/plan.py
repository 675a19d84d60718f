"""The graph of tasks. Rows are shuffled by trace for the first stage, and by connected component for the second."""

import math
import os
from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from outcomegate.analyzer.cache.stages import compute_pipeline_fingerprint
from outcomegate.app.distributed import tasks
from outcomegate.app.distributed.components import find_components
from outcomegate.app.distributed.shuffle import deserialize_tables, merge_blocks, select_table, split_by_partition
from outcomegate.collector.parquet.reading import ExportFile, group_files
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.errors import UserError

PARTITION_ROWS = 250_000
FAN_OUT = 64
_BYTES_PER_ROW = 1000
"""A larger row counts as several."""

Reference = Any
Call = tuple[Any, ...]
"""A function, then its arguments."""


class Scheduler(Protocol):
    """Runs tasks, here or on other machines."""

    def submit(self, result_count: int, function: Callable[..., Any], *arguments: Any) -> list[Reference]:
        """Start a task, and return a reference to each of its results. A reference in `arguments` is resolved."""

    def get(self, reference: Reference) -> Any:
        """Wait for a result, and return it."""


class PartitionedResults:
    """The results of both stages, left where they were computed until a table is requested."""

    def __init__(self, scheduler: Scheduler, files: list[ExportFile], policy: AnalysisPolicy) -> None:
        self._scheduler = scheduler
        files = [file for file in files if file.entry.table != "metric_points"]
        partition_rows = _get_partition_rows()
        weight = _compute_weight(sum(file.entry.rows for file in files), sum(file.entry.bytes for file in files))
        # An odd number. Else a partition's hashes would share their last bits, and collide in DuckDB's hash tables.
        partition_count = max(2, math.ceil(weight / partition_rows)) | 1
        job = tasks.Job(policy, partition_count, compute_pipeline_fingerprint(policy))
        by_trace = self._shuffle_rows(list(_plan_reads(job, files, partition_rows)), range(partition_count))
        self._trace_results, keys = zip(
            *(scheduler.submit(2, tasks.run_traces, job, *blocks) for blocks in by_trace), strict=True
        )
        moves = self._plan_moves(job, self._submit_task(merge_blocks, *keys))
        by_component = self._shuffle_rows(
            [(tasks.regroup_rows, job, *inputs) for inputs in zip(self._trace_results, moves, strict=True)],
            range(partition_count),
        )
        self._trial_results = [
            self._submit_task(tasks.run_trials, job, index, *blocks) for index, blocks in enumerate(by_component)
        ]

    def fetch_table(self, table: str) -> Iterator[pa.Table]:
        """Yield the rows of one of the TRACE_TABLES or TRIAL_RESULTS, a partition at a time."""
        blocks = self._trial_results if table in tasks.TRIAL_RESULTS else self._trace_results
        for reference in [self._submit_task(select_table, table, block) for block in blocks]:
            yield deserialize_tables(self._scheduler.get(reference))[table]

    def _plan_moves(self, job: tasks.Job, correlation_keys: Reference) -> list[pa.Table]:
        """Return, for each partition, its vertices whose component's root is in another."""
        references = [self._submit_task(tasks.find_edges, job, rows, correlation_keys) for rows in self._trace_results]
        edges = pa.concat_tables(map(self._scheduler.get, references))
        vertices, roots = find_components(*(column.to_numpy() for column in edges.columns))
        partitions = vertices % job.partition_count
        moving = np.flatnonzero(partitions != roots % job.partition_count)
        moving = moving[np.argsort(partitions[moving])]
        counts = np.bincount(partitions[moving].astype(np.int64), minlength=job.partition_count)
        return [
            pa.table({"moved_vertex": vertices[indices], "root_vertex": roots[indices]})
            for indices in np.split(moving, counts.cumsum()[:-1])
        ]

    def _shuffle_rows(self, producers: list[Call], partitions: range) -> list[list[Reference]]:
        """Return, for each partition, the blocks of its rows. More than FAN_OUT partitions take several rounds."""
        width = math.ceil(len(partitions) / FAN_OUT)
        ranges = [partitions[start : start + width] for start in range(0, len(partitions), width)]
        outputs = [self._scheduler.submit(len(ranges), split_by_partition, ranges, *call) for call in producers]
        blocks_by_partition: list[list[Reference]] = []
        for index, partition_range in enumerate(ranges):
            blocks = [output[index] for output in outputs]
            if len(partition_range) == 1:
                blocks_by_partition.append(blocks)
            else:
                starts = range(0, len(blocks), len(ranges))
                next_round = [(deserialize_tables, *blocks[start : start + len(ranges)]) for start in starts]
                blocks_by_partition += self._shuffle_rows(next_round, partition_range)
        return blocks_by_partition

    def _submit_task(self, function: Callable[..., Any], *arguments: Any) -> Reference:
        return self._scheduler.submit(1, function, *arguments)[0]


def _plan_reads(job: tasks.Job, files: list[ExportFile], partition_rows: int) -> Iterator[Call]:
    first_seq = 1
    for table in sorted({file.entry.table for file in files}):
        table_files = (file for file in files if file.entry.table == table)
        for group in group_files(table_files, lambda rows, size: _compute_weight(rows, size) >= partition_rows / 2):
            yield tasks.read_files, job, group, first_seq
            first_seq += sum(file.entry.rows for file in group)


def _compute_weight(row_count: int, byte_count: int) -> float:
    return max(row_count, byte_count / _BYTES_PER_ROW)


def _get_partition_rows() -> int:
    value = os.environ.get("OUTCOMEGATE_PARTITION_ROWS") or str(PARTITION_ROWS)
    if not value.isdecimal() or not int(value):
        raise UserError(f"OUTCOMEGATE_PARTITION_ROWS must be a whole number above 0, not {value!r}")
    return int(value)
