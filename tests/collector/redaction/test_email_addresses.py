"""`drop_content` leaves no e-mail address in the store, unless the policy keeps its key by name."""

import json
from contextlib import closing

import pytest

from outcomegate.app.retention.operations import DELETE, DeleteRequest
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.collector.otlp.signals import METRICS
from tests.support.harness import Harness, parse_policy
from tests.support.otlp import Log, Span, build_agent_span, build_chat_span, build_tool_span, to_key_values

ADDRESS = "jane.doe+shop@private.example"
ADDRESS_VARIANTS = [
    ADDRESS,
    "Jane O'Doe <O'DOE@MAIL.PRIVATE.EXAMPLE>",
    "GET /users/jane%40private.example/orders",
    "mailto:zoë@bücher.private.example.",
    "13800000000@163.private.example",
    json.dumps({ADDRESS: [ADDRESS]}).replace("@", "\\u0040"),
]


def open_private_store(directory, rules=""):
    return closing(Workspace(directory / "store", parse_policy(f"[privacy]\ndrop_content = true\n{rules}")))


def send_metric(store, text):
    attributes = to_key_values({"user.email": text})
    point = {"as_int": 1, "attributes": attributes, "exemplars": [{"filtered_attributes": attributes}]}
    metric = {"name": text, "description": text, "unit": text, "gauge": {"data_points": [point]}}
    scope = {"name": text, "version": text, "attributes": attributes}
    scope_group = {"scope": scope, "schema_url": text, "metrics": [metric]}
    request = METRICS.request_class(resource_metrics=[{"scope_metrics": [scope_group]}])
    store.backend.ingest_requests([(METRICS, request.SerializeToString())])


def test_drop_content_removes_addresses_from_every_field(tmp_path):
    keys = ["user.email", "enduser.id", "session.id", "gen_ai.agent.name", "gen_ai.request.model", "error.type"]
    keys += ["outcomegate.wait.owner", "vcs.change.author", "service.instance.id"]
    with open_private_store(tmp_path) as workspace:
        store = Harness(workspace)
        for text in ADDRESS_VARIANTS:
            attributes = dict.fromkeys(keys, text) | {"recipients": [text], text: 1}
            store.send_records(
                build_agent_span(text, attributes, resource=attributes),
                build_tool_span(text, text, {text: 1, "idempotency_key": text}, text),
                Span(text, text, parent="root", error=f"{text} timed out", events=[(text, attributes)]),
                Log(text, attributes, text, body=text),
            )
            send_metric(store, text)
            fields = dict.fromkeys(("trial_id", "detail", "verifier", "verifier_version"), text)
            store.add_evidence({"status": "pass"} | fields)
        assert store.query_rows("select count(*) as span_count from spans") == [
            {"span_count": 3 * len(ADDRESS_VARIANTS)}
        ]
        stored = b"".join(path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert b"GET /users/" in stored and b"private.example" not in stored.lower()


@pytest.mark.parametrize(
    ("rules", "is_preserved"),
    [("", False), ('keep_attributes = ["outcomegate.trial.id"]\nkeep_arguments = ["to", "idempotency_key"]', True)],
)
def test_ids_with_addresses_still_match_evidence_and_delete(tmp_path, rules, is_preserved):
    model, variant = "claude-sonnet-4@20250514", "agent@1.2.0-rc.final"
    with open_private_store(tmp_path, rules) as workspace:
        store = Harness(workspace)
        store.send_records(
            build_agent_span("jane", {"outcomegate.trial.id": ADDRESS, "outcomegate.variant": variant}),
            build_chat_span("jane", model=model),
            build_tool_span("jane", "mail", {"to": ADDRESS, "idempotency_key": f"welcome:{ADDRESS}"}),
            build_agent_span("john", {"outcomegate.trial.id": "john@private.example"}),
        )
        store.add_evidence(
            {"trial_id": ADDRESS, "status": "pass"},
            {"kind": "effect", "idempotency_key": f"welcome:{ADDRESS}", "status": "pass"},
        )
        [row] = store.query_rows("from trials join tool_calls using (trial_id) join llm_calls using (trial_id)")
        assert (row["outcome"], row["effects_verified"]) == ("verified", 1)
        assert (row["variant"], row["model"]) == (variant, model)
        assert (row["trial_id"] == ADDRESS, row["arguments"]["to"] == ADDRESS) == (is_preserved, is_preserved)
        removed = store.backend.run_operation(DELETE, DeleteRequest(scope="trial", identifier=ADDRESS, dry_run=True))
        assert (removed.trials, removed.spans, removed.evidence) == (1, 3, 2)
