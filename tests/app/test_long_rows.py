"""Tests of long prompts and arguments, whose total size exceeds DuckDB's memory limit, and of padding rows."""

import json
from contextlib import closing

import pytest

from outcomegate.app.cli.importing import import_paths
from outcomegate.app.exports.write import write_export
from outcomegate.app.retention.operations import DELETE, DeleteRequest
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.collector.parquet.location import Location
from outcomegate.core.storage import compaction
from tests.support.harness import Harness
from tests.support.otlp import Log, build_agent_span, build_chat_span, build_tool_span

MEMORY_MIB = 300
TRIAL_COUNT, CALLS_PER_TRIAL = 40, 40
LAYOUT_QUERY = "select seq is null as is_padding from raw_{}"


def build_prompt(size, prefix):
    return {"gen_ai.input.messages": json.dumps([{"role": "user", "content": f"{prefix} {'word ' * (size // 5)}"}])}


def build_long_span(trial, index):
    return [build_chat_span(trial, 1000, attributes=build_prompt(200_000, index), start=index)]


def build_long_log_record(trial, index):
    return [build_chat_span(trial, 1000, start=index), Log("details", build_prompt(200_000, index), trial, time=index)]


def build_long_arguments(trial, index):
    return [
        build_chat_span(trial, 1000, start=index),
        build_tool_span(trial, "write", build_prompt(25_000, index), f"{trial}-{index}", start=index),
    ]


@pytest.mark.parametrize(
    "build_records",
    [
        build_long_span,
        pytest.param(build_long_log_record, marks=pytest.mark.integration),
        pytest.param(build_long_arguments, marks=pytest.mark.integration),
    ],
)
def test_analysis_of_long_text_in_every_call_fits_in_memory_limit(tmp_path, build_records):
    with closing(Workspace(tmp_path / "store", memory_mib=MEMORY_MIB)) as workspace:
        store = Harness(workspace)
        for trial in map(str, range(TRIAL_COUNT)):
            store.send_records(
                build_agent_span(trial),
                *(record for index in range(CALLS_PER_TRIAL) for record in build_records(trial, index)),
            )
        totals_query = (
            "select count(*) as trials, sum(input_tokens) as tokens, sum(effects_unknown) as effects from trials"
        )
        effect_count = TRIAL_COUNT * CALLS_PER_TRIAL * (build_records is build_long_arguments)
        assert store.query_rows(totals_query) == [
            {"trials": TRIAL_COUNT, "tokens": TRIAL_COUNT * CALLS_PER_TRIAL * 1000, "effects": effect_count}
        ]


def send_trial(store, name):
    """Send a trial whose root span and log record each require two padding rows."""
    fields = {"resource": {"service.name": name}}
    root = build_agent_span(name, {"outcomegate.trial.id": name} | build_prompt(20_000, name), id="root", **fields)
    store.send_records(
        root, build_chat_span(name, id="call", **fields), Log("details", build_prompt(20_000, name), name, **fields)
    )


def assert_contains_only(store, *names):
    assert store.query_rows("select distinct service from spans order by all") == [{"service": name} for name in names]
    [counts] = store.query_rows(
        "select (select count(*) from spans), (select count(*) from logs), count(*) from raw_origins"
    )
    assert list(counts.values()) == [2 * len(names), len(names), len(names)]
    for table, layout in (("spans", [False, True, True, False]), ("logs", [False, True, True])):
        assert [row["is_padding"] for row in store.query_rows(LAYOUT_QUERY.format(table))] == layout * len(names)


def test_padding_rows_stay_hidden_and_adjacent_after_delete_export_and_import(store, tmp_path, monkeypatch):
    for name in ("deleted", "existing", "existing"):
        send_trial(store, name)
    assert_contains_only(store, "deleted", "existing")
    assert store.workspace.ingest.item_counts["traces", "stored"] == 4

    begin = compaction.StoreCopy.copy_snapshot
    monkeypatch.setattr(compaction.StoreCopy, "copy_snapshot", lambda copy: (begin(copy), send_trial(store, "late")))
    removed = store.backend.run_operation(DELETE, DeleteRequest(scope="trial", identifier="deleted"))
    assert (removed.spans, removed.logs) == (2, 1)
    assert_contains_only(store, "existing", "late")

    assert write_export(store.backend, Location.parse(str(tmp_path / "export"))) == {"spans": 4, "logs": 2}
    with closing(Workspace(tmp_path / "other")) as workspace:
        import_paths(Harness(workspace).backend, [tmp_path / "export"], print)
        assert_contains_only(Harness(workspace), "existing", "late")
