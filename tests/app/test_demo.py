"""The scripted example of the `demo` command."""

import re

from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.reports.table import render_table
from outcomegate.app.backends.operations.gate import GATE
from outcomegate.app.demo.run import run_demo_server


def test_demo_fails_cheaper_variant_on_verified_evidence(tmp_path):
    with run_demo_server(tmp_path) as context:
        table = render_table(context.backend.run_operation(GATE, Selection()))
        verifiers = context.backend.run_sql("select verifier from evidence where kind in ('outcome', 'effect')")
    rows = [re.sub(" +", " ", line) for line in table.splitlines()]
    assert "stable-v1 0.818 (4/4) 14/14 5/5 $0.41 $0.52 0/4 0 pass" in rows
    assert "fast-v2 0.902 (5/5) 15/16 4/5 $0.38 $0.63 1/5 1 fail" in rows
    assert len(verifiers) == 9 + 10
    assert set(verifiers["verifier"].to_pylist()) == {verifier.name for verifier in context.policy.verifiers}
