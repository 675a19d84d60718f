"""Runs a real store in the test's process, and the installed command in a subprocess."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.queries.result_formats import render_rows
from outcomegate.app.backends.local import LocalBackend
from outcomegate.app.backends.operations.gate import GATE
from outcomegate.collector.evidence.records import build_evidence_table
from outcomegate.collector.otlp.signals import LOGS, TRACES
from outcomegate.core.config.loading import Policy
from tests.support.otlp import Log, Span, build_logs_request, build_trace_request

REPOSITORY = Path(__file__).parents[2]
COMMAND = str(Path(sys.executable).with_name("outcomegate"))
PUBLIC_DATA = REPOSITORY.parent / "shared" / "data"
requires_public_data = pytest.mark.skipif(not PUBLIC_DATA.is_dir(), reason=f"there is no {PUBLIC_DATA}")

CUSTOM_PRICE_POLICY = """
[[prices]]
model = "example-model"
input = 2.0
output = 8.0
"""


def parse_policy(text):
    """Return the policy in the TOML `text`."""
    return Policy.model_validate(tomllib.loads(text))


class Harness:
    """A `workspace` with the TOML `policy`.

    The first query after a write takes about 0.5 s, so put many cases in one store, with one trace for each.
    """

    def __init__(self, workspace, policy=CUSTOM_PRICE_POLICY):
        self.workspace = workspace
        self.use_policy(policy)

    def use_policy(self, text):
        """Apply the TOML policy `text` to all later calls."""
        self.policy = parse_policy(text)
        self.backend = LocalBackend(self.workspace, self.policy.to_analysis_policy())

    def send_records(self, *records):
        """Ingest `records`, each a `Span` or a `Log`, and return the number rejected."""
        spans, logs = (
            [record for record in records if isinstance(record, record_class)] for record_class in (Span, Log)
        )
        requests = [(TRACES, build_trace_request(spans)), (LOGS, build_logs_request(logs))]
        return self.backend.ingest_requests(
            (signal, request.SerializeToString()) for signal, request in requests if request.ByteSize()
        )

    def add_evidence(self, *records):
        """Store the evidence `records`, and return the number that were new."""
        return self.backend.add_evidence(
            build_evidence_table((f"record {number}", record) for number, record in enumerate(records, 1))
        )

    def query_rows(self, query, **parameters):
        """Return the rows of `query` as dictionaries of JSON values."""
        return json.loads(render_rows(self.backend.run_sql(query, parameters), "json"))

    def run_gate(self, **selection):
        """Return the gate report for the `Selection` with these fields."""
        return self.backend.run_operation(GATE, Selection(**selection))


def run_command(*arguments, cwd, **options):
    """Run `outcomegate` with `arguments` in `cwd`, and return the completed process with its output as text."""
    return subprocess.run(
        [COMMAND, *map(str, arguments)], cwd=cwd, capture_output=True, text=True, timeout=120, **options
    )
