"""Tests of the gate with real agent frameworks and exporters, a live server and a SQLite ledger."""

import json
import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.harness import CUSTOM_PRICE_POLICY, REPOSITORY, run_command

pytestmark = pytest.mark.integration

AGENT_DIRECTORY = Path(__file__).parent
PYTHON = REPOSITORY / ".venv-agents" / "bin" / "python"
POLICY = f"""
tools = {{ read_only = ["lookup_order"], effect = ["issue_refund"] }}
gate.max_cost_per_verified_outcome_usd = 0.02
{CUSTOM_PRICE_POLICY}
[[verifiers]]
name = "refund"
type = "sql"
tool = "issue_refund"
url = "sqlite:///ledger.db"
query = "select 1 from refunds where order_id = :order_id"

[[verifiers]]
name = "task"
type = "sql"
url = "sqlite:///ledger.db"
query = "select 1 from refunds where order_id = :task_id"
"""
COMPLETE_RUN_USD = (6000 * 2 + 600 * 8) / 1e6
UNTIL_APPROVAL_USD = (3000 * 2 + 300 * 8) / 1e6


@pytest.fixture(scope="module")
def directory(server):
    directory = server.workspace.store.path.parent
    (directory / "outcomegate.toml").write_text(POLICY)
    with closing(sqlite3.connect(directory / "ledger.db")) as ledger:
        ledger.execute("create table refunds (order_id text)")
    return directory


def run_agent_and_gate(program, order, argument, directory, endpoint, **variables):
    """Run `program` as the variant `order`, and return the gate's exit status and the row of that variant."""
    variables |= {
        "PATH": os.environ["PATH"],
        "OTEL_EXPORTER_OTLP_ENDPOINT": endpoint,
        "OTEL_RESOURCE_ATTRIBUTES": f"service.name=shop,service.version={order},outcomegate.task.id={order}",
    }
    subprocess.run([*program, order, argument], cwd=directory, env=variables, check=True, timeout=120)
    verify_result = run_command("verify", cwd=directory)
    assert verify_result.returncode == 0, verify_result.stderr
    gate_result = run_command("gate", "--variant", order, "--format", "json", cwd=directory)
    (row,) = json.loads(gate_result.stdout)["variants"]
    return gate_result.returncode, row


def expand_counts(counts, *names):
    return [name for name in names for _ in range(counts[name])]


@pytest.mark.parametrize("framework", ["pydantic_ai", "langgraph"])
@pytest.mark.parametrize(
    ("scenario", "status", "completion", "effect", "usd"),
    [
        ("approved", 0, ["declared"], "verified", COMPLETE_RUN_USD),
        ("lost", 1, ["declared", "false"], "failed", COMPLETE_RUN_USD),
        ("denied", 1, ["declared", "false"], "denied", COMPLETE_RUN_USD),
        ("pending", 1, ["waiting"], "unknown", UNTIL_APPROVAL_USD),
    ],
)
def test_gate_reports_completion_effect_and_cost_of_agent_with_approval(
    server, directory, framework, scenario, status, completion, effect, usd
):
    program = [PYTHON, AGENT_DIRECTORY / f"{framework}_agent.py"]
    exit_status, row = run_agent_and_gate(
        program, f"{framework}-{scenario}", scenario, directory, server.server_info.url
    )
    assert expand_counts(row["completions"], "declared", "waiting", "abandoned", "open", "false") == completion
    assert expand_counts(row["effects"], "verified", "failed", "unknown", "denied", "duplicate") == [effect]
    assert (row["cost"]["per_run_usd"], exit_status) == (pytest.approx(usd), status)


@pytest.mark.parametrize(("exporter", "refunds"), [("http", 1), ("proto", 1), ("grpc", 1), ("http", 2)])
def test_gate_reports_effect_and_cost_from_javascript_exporter(server, directory, exporter, refunds):
    order = f"{exporter}-{refunds}"
    with closing(sqlite3.connect(directory / "ledger.db")) as ledger, ledger:
        ledger.executemany("insert into refunds values (?)", [[order]] * refunds)
    endpoint = server.server_info.grpc_url if exporter == "grpc" else server.server_info.url
    compression = {"OTEL_EXPORTER_OTLP_COMPRESSION": "gzip" if refunds > 1 else "none"}
    status, row = run_agent_and_gate(
        ["node", AGENT_DIRECTORY / "javascript_agent.mjs"], order, exporter, directory, endpoint, **compression
    )
    assert (row["trials"], row["effects"]["verified"], row["effects"]["duplicate"]) == (1, 1, refunds - 1)
    assert (row["cost"]["per_verified_outcome_usd"], status) == (pytest.approx(COMPLETE_RUN_USD), refunds - 1)
