"""The `init` and `doctor` commands."""

import json
import random
import re
import tomllib

import pytest
from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

from outcomegate.collector.otlp.signals import TRACES
from outcomegate.core.config.loading import read_policy
from outcomegate.core.errors import UserError
from tests.support.cli import invoke_cli
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness, parse_policy
from tests.support.otlp import build_agent_span, build_chat_span, build_tool_span, build_trace_request, derive_trace_id
from tests.support.target_systems import QUERY, build_verifier_toml

SPECIAL_TOOL_NAME = 'odd "tool"\n[gate]\x1b\x7f😀'


def build_sampled_request(name, ratio, trace_state=""):
    """Return 40 traces of the service `name`, with ids that a sampler with `ratio` accepts."""
    sampler, generator = TraceIdRatioBased(ratio), random.Random(name)
    request = build_trace_request([build_agent_span(f"{name}{n}", resource={"service.name": name}) for n in range(40)])
    for resource_spans in request.resource_spans:
        while not sampler.should_sample(None, trace_id := generator.getrandbits(128), "").decision.is_sampled():
            pass
        span = resource_spans.scope_spans[0].spans[0]
        span.trace_id, span.trace_state = trace_id.to_bytes(16), trace_state
    return request


@pytest.fixture(scope="module")
def db(server):
    store = Harness(server.workspace)
    store.send_records(
        *(build_agent_span(f"turn{n}", {"app.ticket_id": f"T-{n // 2}", "app.run_id": str(n)}) for n in range(4)),
        *(build_chat_span(f"turn{n}", model="mystery-1", attributes={"gen_ai.response.id": "r"}) for n in (0, 1)),
        build_chat_span("turn2", None, None),
        *(build_chat_span("turn3", scope=scope) for scope in ("framework", "provider-sdk")),
        build_tool_span("turn0", "get_order", {"order_id": 1}),
        build_tool_span("turn1", "get_order", {"order_id": 2}),
        build_tool_span("turn1", SPECIAL_TOOL_NAME, {"a\nb": 1, "order_id": 2}),
        build_tool_span("turn2", "refund", {"order_id": 2}, "call-1"),
        build_chat_span("unfinished"),
    )
    invalid_request = build_trace_request([build_agent_span("rejected")])
    invalid_request.resource_spans[0].scope_spans[0].spans[0].span_id = b"short"
    sampled_requests = (
        build_sampled_request("tenth", 0.1),
        build_sampled_request("whole", 1),
        build_sampled_request("threshold", 1, "ot=th:c"),
    )
    store.backend.ingest_requests(
        (TRACES, request.SerializeToString()) for request in (invalid_request, *sampled_requests)
    )
    store.add_evidence(
        {"trial_id": "mistyped", "status": "verified"},
        {"trace_id": derive_trace_id("turn0"), "status": "verified"},
        {"kind": "effect", "tool_call_id": "call-1", "status": "unavailable", "verifier": "bank", "detail": "HTTP 503"},
    )
    return server.workspace.store.path


def test_init_writes_suggestions_as_comments_that_form_valid_policy(db, tmp_path):
    invoke_cli("init", "--db", db, "--config", file := tmp_path / "outcomegate.toml")
    policy, text = read_policy(file), file.read_text()
    assert (policy.tools.read_only, policy.trials.key, policy.prices, policy.verifiers) == ([], [], [], [])

    tools = tomllib.loads("tools = [\n" + "\n".join(re.findall(r'^#   (".*)', text, re.MULTILINE)) + "\n]")["tools"]
    assert tools == ["get_order", SPECIAL_TOOL_NAME, "refund"]
    uncommented_policy = parse_policy(re.sub(r"(?m)^# (\[\[|\w+ =)", r"\1", re.sub(r"(?m)put =$", "put = 1", text)))
    assert uncommented_policy.trials.key == ["app.ticket_id"]
    assert [price.model for price in uncommented_policy.prices] == ["example-model", "mystery-1"]
    assert uncommented_policy.verifiers[1].query.endswith("order_id = :order_id")

    with pytest.raises(UserError, match="exists"):
        invoke_cli("init", "--db", db, "--config", file)


def test_init_without_store_creates_only_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    invoke_cli("init")
    assert [file.name for file in tmp_path.iterdir()] == ["outcomegate.toml"]
    assert read_policy(tmp_path / "outcomegate.toml").verifiers == []


def test_doctor_lists_problems_by_severity(db, tmp_path):
    verifier_toml = build_verifier_toml(type="sql", url="${NO_SUCH_URL}", query=QUERY)
    (policy := tmp_path / "policy.toml").write_text(f'[tools]\neffect = ["odd*"]\n{CUSTOM_PRICE_POLICY}{verifier_toml}')
    problems = json.loads(invoke_cli("doctor", "--db", db, "--config", policy, "--format", "json").stdout)["problems"]
    assert [(problem["code"], problem["subject"], problem["count"]) for problem in problems] == [
        ("rejected_items", "traces", 1),
        ("sampled_traces", "tenth", 40),
        ("sampled_traces", "threshold", 40),
        ("repeated_responses", None, 1),
        ("unpriced_model", "mystery-1", 2),
        ("missing_usage", "example-model", 1),
        ("no_model_calls", None, 120),
        ("no_verdict", None, 123),
        ("unset_secret", "ledger", 1),
        ("verifier_unavailable", "bank", 1),
        ("unmatched_evidence", None, 1),
        ("unclassified_tool", "get_order", 2),
        ("unverified_effects", SPECIAL_TOOL_NAME, 1),
        ("open_trials", None, 1),
        ("double_instrumentation", "framework and provider-sdk", 1),
        ("no_task", None, 125),
        ("no_variant", None, 125),
    ]
    table = invoke_cli("doctor", "--db", db, "--config", policy).stdout
    assert "threshold samples only about 25%" in table
    assert re.search(r"tenth samples only about (9\.\d|10)%", table)
    assert (table.count("fix: "), "\x1b" in table) == (len(problems), False)


def test_doctor_reports_no_trials_for_empty_selection(db):
    assert "There is no trial" in invoke_cli("doctor", "--db", db, "--service", "nobody").stdout
