"""Measures each command on a store, and on a store with ten times as many spans."""

import shutil
from itertools import chain

from tests.benchmarks.commands import ResourceUsage, measure_command
from tests.benchmarks.load import POLICY, SPANS_PER_TRIAL, derive_trial_id
from tests.benchmarks.stores import (
    build_lean_store,
    copy_directory,
    create_directory,
    generate_lean_batches,
    scale_count,
    write_evidence,
    write_requests,
)

_NO_CACHE = "`gate` with the cache removed"
_COMMANDS = {
    "`gate`": ["gate"],
    "`gate --baseline`": ["gate", "--baseline", "v1"],
    "`gate` under other tool classes": ["gate", "--config", "inputs/changed.toml"],
    _NO_CACHE: ["gate"],
    "`gate --from` an export": ["gate", "--from", "inputs/export"],
    "`effects` as CSV, with `query_result_mib = 512`": [
        "effects",
        "--format",
        "csv",
        "--config",
        "inputs/large_results.toml",
    ],
    "`explain`": ["explain", derive_trial_id(0, 7)],
    "`sql` over all model calls": ["sql", "select model, sum(cost_usd) from llm_calls group by all"],
    "`doctor`": ["doctor"],
    "`init`": ["init", "--output", "starter.toml"],
    "`backup`": ["backup", "copy.duckdb"],
    "`export`": ["export", "export"],
    "`import` into a new store": ["import", "inputs/spans.pb", "--db", "new.duckdb"],
    "`evidence add`, a verdict for each trial": ["evidence", "add", "inputs/verdicts.jsonl", "--db", "new.duckdb"],
    "`delete` of one trial": ["delete", "--trial", derive_trial_id(0, 7)],
}


def run_benchmark():
    """Yield one row per command. The small store is timed before and after the large one, to offset speed drift."""
    sizes = scale_count(1_000_000), scale_count(10_000_000)
    inputs = {span_count: _create_inputs(span_count) for span_count in sizes}
    for description in _COMMANDS:
        before, large, after = (
            _measure_on_copy(description, span_count, inputs[span_count]) for span_count in (*sizes, sizes[0])
        )
        small = ResourceUsage((before.seconds + after.seconds) / 2, min(before.peak_bytes, after.peak_bytes))
        yield description, "10x at most", f"{large.seconds / small.seconds:.1f}x: {small}; {large}"
    for directory in inputs.values():
        shutil.rmtree(directory)


def _create_inputs(span_count):
    directory = create_directory()
    (directory / "changed.toml").write_text(POLICY.replace('"search"', '"find"'))
    (directory / "large_results.toml").write_text(f"{POLICY}[limits]\nquery_result_mib = 512")
    write_requests(directory / "spans.pb", chain.from_iterable(generate_lean_batches(span_count)))
    write_evidence(directory / "verdicts.jsonl", range(span_count // SPANS_PER_TRIAL))
    measure_command(store := copy_directory(build_lean_store(span_count)), "export", directory / "export")
    shutil.rmtree(store)
    return directory


def _measure_on_copy(description, span_count, inputs):
    directory = copy_directory(build_lean_store(span_count))
    (directory / "inputs").symlink_to(inputs)
    if description == _NO_CACHE:
        (directory / "outcomegate.duckdb.cache").unlink()
    usage = measure_command(directory, *_COMMANDS[description])
    shutil.rmtree(directory)
    return usage
