"""Regression tests for known causes of data loss and wrong metrics: late data, restarts and wire encodings."""

import gzip
import json
from base64 import b64encode
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import timedelta

import grpc
import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.errors import UserError
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness, run_command
from tests.support.otlp import (
    EPOCH,
    Log,
    Span,
    build_agent_span,
    build_chat_span,
    build_logs_request,
    build_trace_request,
    derive_span_id,
    derive_trace_id,
)

PROTOBUF, JSON = {"Content-Type": "application/x-protobuf"}, {"Content-Type": "application/json"}


@contextmanager
def open_store(directory):
    with closing(Workspace(directory / "outcomegate.duckdb")) as workspace:
        yield Harness(workspace)


def build_one_dollar_span(trace, **fields):
    return build_chat_span(trace, 500_000, 0, **fields)


def build_outcome_evidence(trace, status="verified"):
    return {"trace_id": derive_trace_id(trace), "status": status}


def test_price_added_after_ingest_applies_to_stored_spans(store):
    store.send_records(build_agent_span("t"), build_chat_span("t", 10**6, 0, "new-model"))
    assert store.run_gate().variants[0].cost.total_usd is None
    store.use_policy('prices = [{ model = "new-model", input = 3, output = 9, since = 2026-05-31 }]')
    report = store.run_gate()
    assert report.variants[0].cost.total_usd == 3
    assert report.price_catalogue.count("genai-prices") == 1


def test_cost_check_is_inconclusive_for_partly_priced_trial(store):
    store.use_policy(f"gate.max_cost_per_verified_outcome_usd = 100\n{CUSTOM_PRICE_POLICY}")
    store.send_records(build_agent_span("t"), build_one_dollar_span("t"), build_chat_span("t", model="my-new-model"))
    store.add_evidence(build_outcome_evidence("t"))
    report = store.run_gate()
    assert (report.verdict, report.variants[0].cost.total_usd) == ("inconclusive", 1)


def test_early_evidence_duplicates_and_late_spans_count_once_across_restarts(tmp_path):
    initial_spans = [build_agent_span("t"), build_one_dollar_span("t", attributes={"gen_ai.response.id": "r"})]
    with open_store(tmp_path) as store:
        store.add_evidence(build_outcome_evidence("t"))
        assert store.run_gate().unmatched_evidence == 1
    with open_store(tmp_path) as store:
        store.send_records(*initial_spans)
        assert store.run_gate().verdict == "pass"
    with open_store(tmp_path) as store:
        store.add_evidence(build_outcome_evidence("t"))
        store.send_records(
            *initial_spans,
            replace(initial_spans[1], attributes=build_chat_span("t", 9).attributes),
            build_one_dollar_span("t", start=120),
        )
        assert store.query_rows("select outcome, llm_calls, cost_usd from trials") == [
            {"outcome": "verified", "llm_calls": 2, "cost_usd": 2}
        ]
        store.send_records(replace(initial_spans[1], id="exported again"))
        assert store.query_rows("select response_id, calls from repeated_responses") == [
            {"response_id": "r", "calls": 2}
        ]


def test_evidence_for_unsampled_traces_does_not_lower_cost(store):
    store.send_records(build_agent_span("0"), build_one_dollar_span("0"))
    store.add_evidence(*(build_outcome_evidence(str(index)) for index in range(10)))
    report = store.run_gate()
    assert report.variants[0].cost.per_verified_outcome_usd == 1
    assert (report.unmatched_evidence, report.verdict) == (9, "inconclusive")
    assert store.run_gate(variants=["mistyped"]).verdict == "inconclusive"


def test_unavailable_verifier_makes_gate_inconclusive_not_failed(store):
    store.send_records(*(build_agent_span(str(index)) for index in range(20)))
    store.add_evidence(
        *(build_outcome_evidence(str(index), "verified" if index < 14 else "unavailable") for index in range(20))
    )
    (row,) = store.run_gate().variants
    assert (row.outcomes.verified, row.outcomes.failed, row.outcomes.unavailable) == (14, 0, 6)
    assert (row.verdict, row.find_blocking_check().name) == ("inconclusive", "max_unverified_rate")


def test_days_and_windows_use_utc_regardless_of_host_time_zone(tmp_path, monkeypatch):
    with open_store(tmp_path) as store:
        store.send_records(build_agent_span("late", start=23.5 * 3600), build_agent_span("midnight", start=24 * 3600))
        assert store.run_gate(until=EPOCH + timedelta(days=1)).variants[0].trials == 1
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    query = "select start_time::timestamptz::date::varchar as day from trials order by start_time"
    days = json.loads(run_command("sql", query, "--format", "json", cwd=tmp_path).stdout)
    assert days == [{"day": "2026-06-01"}, {"day": "2026-06-02"}]
    gate = run_command("gate", "--since", "2026-06-02", "--format", "json", cwd=tmp_path)
    assert (gate.returncode, json.loads(gate.stdout)["variants"][0]["trials"]) == (3, 1)


@pytest.fixture
def server_store(server):
    return Harness(server.workspace)


def post_export(server, signal, body, headers):
    return httpx.post(f"{server.server_info.url}/v1/{signal}", content=body, headers=headers, trust_env=False)


def build_json_request(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


def build_json_span(name, value=None):
    attributes = [{"key": "value", "value": value}] if value else []
    return {"traceId": derive_trace_id(name), "spanId": derive_span_id(name), "name": name, "attributes": attributes}


def query_span_values(server_store, name, column):
    return [
        row["value"]
        for row in server_store.query_rows(f"select {column} as value from spans where name = $name", name=name)
    ]


@pytest.mark.parametrize("encode_id", [str.lower, str.upper, lambda text: b64encode(bytes.fromhex(text)).decode()])
def test_json_ids_in_hex_or_base64_are_stored_unchanged(server, server_store, encode_id, request):
    name = request.node.name
    ids = {"traceId": encode_id(derive_trace_id(name)), "spanId": encode_id(derive_span_id(name))}
    span = build_json_span(name) | ids | {"parentSpanId": encode_id(derive_span_id("parent")), "links": [ids]}
    assert post_export(server, "traces", build_json_request(span), JSON).status_code == 200
    assert query_span_values(server_store, name, "[trace_id, span_id, parent_span_id, links->>'$[0].trace_id']") == [
        [derive_trace_id(name), derive_span_id(name), derive_span_id("parent"), derive_trace_id(name)]
    ]


def test_large_gzip_span_is_accepted_on_every_transport(server, server_store):
    def build_large_request(name):
        return build_trace_request([Span(name, "large", {"value": "x" * 5 * 2**20})])

    json_body = build_json_request(build_json_span("large", {"stringValue": "x" * 5 * 2**20}))
    for body, headers in ((build_large_request("http").SerializeToString(), PROTOBUF), (json_body, JSON)):
        assert (
            post_export(server, "traces", gzip.compress(body), headers | {"Content-Encoding": "gzip"}).status_code
            == 200
        )
    with grpc.insecure_channel(server.server_info.grpc_url.removeprefix("http://")) as channel:
        TraceServiceStub(channel).Export(build_large_request("grpc"), compression=grpc.Compression.Gzip)
    assert query_span_values(server_store, "large", "length(attributes->>'value')") == [5 * 2**20] * 3


def test_request_size_limit_applies_after_decompression(server):
    body = gzip.compress(bytes(64 * 2**20 + 1), 1)
    assert post_export(server, "traces", body, PROTOBUF | {"Content-Encoding": "gzip"}).status_code == 413


def test_evaluation_log_record_sets_quality_of_its_trial(server, server_store):
    score = {"gen_ai.evaluation.name": "judge", "gen_ai.evaluation.score.value": 0.5}
    body = build_logs_request([Log("gen_ai.evaluation.result", score, "evaluated", "root")]).SerializeToString()
    assert post_export(server, "logs", body, PROTOBUF).status_code == 200
    server_store.send_records(build_agent_span("evaluated"))
    assert server_store.query_rows("select quality from trials") == [{"quality": 0.5}]


def test_invalid_text_is_repaired_without_losing_other_spans(server, server_store):
    texts = {"valid": "a", "half an emoji": "a\ud83d", "zero byte": "a\0b"}
    body = build_json_request(*(build_json_span(name, {"stringValue": text}) for name, text in texts.items()))
    assert post_export(server, "traces", body, JSON).status_code == 200
    unchanged, repaired, zero = (query_span_values(server_store, name, "attributes->>'value'")[0] for name in texts)
    assert (unchanged, zero) == ("a", "a\0b")
    assert repaired in ("a?", "a\N{REPLACEMENT CHARACTER}")

    invalid = build_trace_request([Span("t", "MARK")]).SerializeToString().replace(b"MARK", b"\xff\xfe\xfd\xfc")
    assert post_export(server, "traces", invalid, PROTOBUF).status_code == 200
    assert len(server_store.query_rows("from spans where name = $name", name="\N{REPLACEMENT CHARACTER}" * 4)) == 1


def test_non_finite_numbers_are_stored_as_text_and_rejected_as_evidence(server, server_store):
    span = Span("t", "not finite", {"a": float("nan"), "b": float("inf")})
    assert post_export(server, "traces", build_trace_request([span]).SerializeToString(), PROTOBUF).status_code == 200
    assert query_span_values(server_store, "not finite", "attributes") == [{"a": "NaN", "b": "Infinity"}]
    for record in ({"kind": "quality", "score": float("nan")}, {"kind": "cost", "item": "a", "amount_usd": "inf"}):
        with pytest.raises(UserError, match=r"score|amount_usd"):
            server_store.add_evidence({"trial_id": "t"} | record)
