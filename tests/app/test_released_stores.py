"""Tests that a store written by an earlier release opens with all of its data.

Each file in `released` is the demo's store with a long span, a log record, a metric point and an issued report added.
`released_policy.toml` is the policy of that demo.
"""

import lzma
from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from outcomegate.analyzer.gate.report import Report
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.config.analysis import AnalysisPolicy
from tests.support.harness import Harness
from tests.support.otlp import build_agent_span


@pytest.mark.parametrize("archive", sorted(Path(__file__).with_name("released").iterdir()), ids=lambda path: path.stem)
def test_released_store_preserves_rows_and_verdicts_and_accepts_new_spans(tmp_path, archive):
    path = tmp_path / "outcomegate.duckdb"
    path.write_bytes(lzma.decompress(archive.read_bytes()))
    with closing(Workspace(path)) as workspace:
        store = Harness(workspace, Path(__file__).with_name("released_policy.toml").read_text())
        counts = {"spans": 62, "logs": 1, "metric_points": 1, "evidence": 59, "trials": 10}
        assert {view: len(store.query_rows(f"from {view}")) for view in counts} == counts
        assert store.query_rows("select attributes ->> 'note' as note from spans where name = 'upload'") == [
            {"note": "x" * 40_000}
        ]
        [issued] = store.query_rows("select report, policy from issued_reports")
        AnalysisPolicy.model_validate_json(issued["policy"])
        for report in (Report.model_validate_json(issued["report"]), store.run_gate()):
            assert {row.variant: row.verdict for row in report.variants} == {"stable-v1": "pass", "fast-v2": "fail"}
        store.send_records(build_agent_span("later"))
        workspace.publish_views(store.backend.policy)
    with duckdb.connect(path, read_only=True) as connection:
        assert connection.execute("select count(*) from trials").fetchall() == [(11,)]
