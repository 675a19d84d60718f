"""Fuzzes one decoder with atheris: `python -m tests.fuzz TARGET [SECONDS]`.

The first input of each distinct failure is saved in `findings/`, where `make test` replays it. Fuzzing continues.
"""

import os
import shutil
import sys
import tempfile
import time
import traceback
from hashlib import sha256
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["outcomegate"]):
    from tests.fuzz.targets import FINDINGS, TARGETS

target_name, seconds = sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else 300
target, build_seeds = TARGETS[target_name]
corpus, failure_signatures, run_count, deadline = Path(tempfile.mkdtemp()), set(), 0, time.monotonic() + seconds


def run_target(data):
    global run_count
    run_count += 1
    try:
        target(data)
    except BaseException as error:  # A Rust panic does not derive from Exception.
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if ".venv" not in frame.filename]
        if (signature := (type(error), frames[-1].filename, frames[-1].lineno)) not in failure_signatures:
            failure_signatures.add(signature)
            traceback.print_exc()
            finding = FINDINGS / f"{target_name}-{sha256(data).hexdigest()[:8]}"
            FINDINGS.mkdir(exist_ok=True)
            finding.write_bytes(data)
            print(f"saved {finding}", file=sys.stderr)
    if time.monotonic() > deadline:  # libFuzzer never returns.
        print(f"{target_name}: {run_count:,} inputs in {seconds} s, {len(failure_signatures)} findings", flush=True)
        shutil.rmtree(corpus)
        os._exit(bool(failure_signatures))


for index, seed in enumerate(build_seeds()):
    (corpus / str(index)).write_bytes(seed)
atheris.Setup([sys.argv[0], str(corpus), "-max_len=8192", "-timeout=60", "-verbosity=0"], run_target)
atheris.Fuzz()
