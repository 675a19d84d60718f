"""The temporary directories of the benchmarks, and the large stores that they share."""

import atexit
import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

from tests.benchmarks import receivers
from tests.benchmarks.commands import measure_command
from tests.benchmarks.load import POLICY, SPANS_PER_TRIAL, build_evidence, generate_requests
from tests.benchmarks.senders import send_payloads
from tests.support.harness import COMMAND

SCALE = float(os.environ.get("BENCH_SCALE", "1"))
SPANS_PER_BATCH = 500_000
_SPANS_PER_REQUEST = 500


def scale_count(count):
    """Return `count` multiplied by BENCH_SCALE, and at least 1."""
    return max(1, round(count * SCALE))


def create_directory():
    """Return a new directory with the policy of the lean load. It is deleted when the process exits."""
    directory = Path(tempfile.mkdtemp(prefix="outcomegate-bench-"))
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    (directory / "outcomegate.toml").write_text(POLICY)
    return directory


def build_lean_requests(span_count, first_trial=0, spans_per_request=_SPANS_PER_REQUEST):
    """Return the serialized requests for `span_count` spans of the lean load."""
    return list(generate_requests(span_count // spans_per_request, spans_per_request, first_trial=first_trial))


def generate_lean_batches(span_count):
    """Yield lists of requests with at most SPANS_PER_BATCH spans each, which bounds memory."""
    starts = range(0, span_count, SPANS_PER_BATCH)
    sizes = [min(SPANS_PER_BATCH, span_count - start) for start in starts]
    with ProcessPoolExecutor(2) as executor:
        yield from executor.map(
            build_lean_requests, sizes, [start // SPANS_PER_TRIAL for start in starts], buffersize=2
        )


def write_requests(path, payloads):
    """Write `payloads` to `path` in the length-prefixed format of the Collector's file exporter."""
    with path.open("wb") as file:
        file.writelines(len(payload).to_bytes(4) + payload for payload in payloads)


def write_evidence(path, trials):
    """Write the evidence of `trials` to `path` as JSON lines, and return `path`."""
    with path.open("w") as file:
        file.writelines(f"{json.dumps(build_evidence(trial))}\n" for trial in trials)
    return path


@cache
def build_lean_store(span_count):
    """Return a directory with a store of `span_count` spans, evidence for each trial, and a current cache.

    The directory is shared, so copy it before modifying it.
    """
    directory = create_directory()
    with receivers.run_outcomegate(directory) as receiver:
        for payloads in generate_lean_batches(span_count):
            send_payloads(receiver, payloads, 32)
    evidence_file = write_evidence(directory / "verdicts.jsonl", range(span_count // SPANS_PER_TRIAL))
    subprocess.run([COMMAND, "evidence", "add", evidence_file], cwd=directory, check=True, capture_output=True)
    evidence_file.unlink()
    measure_command(directory, "gate")
    return directory


def copy_directory(directory):
    """Return a new temporary copy of `directory`."""
    copy = shutil.copytree(directory, create_directory(), dirs_exist_ok=True)
    os.sync()  # Otherwise the next measurement would include flushing this copy.
    return copy
