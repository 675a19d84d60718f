"""Measures the elapsed time and peak memory of a process."""

import statistics
import subprocess
import time
from typing import NamedTuple

from tests.benchmarks.receivers import read_peak_bytes
from tests.support.harness import COMMAND


class ResourceUsage(NamedTuple):
    """The elapsed time and peak resident size of a process."""

    seconds: float
    peak_bytes: int

    def __str__(self):
        return f"{self.seconds:.2f} s, {self.peak_bytes / 1e9:.2f} GB"


def measure_command(directory, *arguments, program=COMMAND):
    """Run `program` with `arguments` in `directory`, and return its `ResourceUsage`."""
    start_time, peak_bytes = time.perf_counter(), 0
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen([program, *map(str, arguments)], cwd=directory, **streams) as process:
        while process.poll() is None:
            peak_bytes = max(peak_bytes, read_peak_bytes(process.pid))
            time.sleep(0.005)
        assert process.returncode in (0, 1, 3), process.stderr.read()
    return ResourceUsage(time.perf_counter() - start_time, peak_bytes)


def measure_median_seconds(directory, *arguments, **program):
    """Return the median elapsed seconds of five runs of `measure_command`."""
    return statistics.median(measure_command(directory, *arguments, **program).seconds for _ in range(5))
