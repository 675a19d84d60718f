"""Privacy rules keep private text off the disk and leave the metrics unchanged."""

import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from outcomegate.app.backends.remote import RemoteBackend
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.collector.importers.otlp_files import read_requests
from outcomegate.collector.redaction.values import Masker
from outcomegate.core.errors import UserError
from tests.support.harness import CUSTOM_PRICE_POLICY, PUBLIC_DATA, Harness, parse_policy, requires_public_data
from tests.support.otlp import Log, Span, build_agent_span, build_chat_span, build_tool_span, derive_trace_id

EMAIL = r"[\w.]+@\w+\.example"
CARD = r"\d{16}"


def open_private_store(directory, rules):
    directory.mkdir(exist_ok=True)
    return closing(Workspace(directory / "store", parse_policy(f"[privacy]\n{rules}")))


def read_store_files(workspace):
    """Return the bytes of the store's files. Before a checkpoint, the write-ahead log has each value uncompressed."""
    return b"".join(path.read_bytes() for path in workspace.store.path.parent.iterdir() if path.is_file())


def test_drop_content_preserves_tokens_duplicates_idempotency_keys_and_denials(tmp_path):
    tool_request = {"type": "tool_call", "id": "c9", "name": "wipe", "arguments": {"name": "SECRET"}}
    denial = {"type": "tool_call_response", "id": "c9", "response": "The tool call was denied. SECRET"}
    text_part = {"type": "text", "content": "SECRET"}
    content = {
        "gen_ai.output.messages": json.dumps(
            [{"role": "assistant", "name": "SECRET", "parts": [text_part, tool_request]}]
        ),
        "gen_ai.system_instructions": [text_part],
        "custom.note": "a SECRET under a custom key",
        "custom.prompt": "SECRET",
        "user.email": "SECRET@shop.example",
        "tenant": "acme",
    }
    input_attributes = {"gen_ai.input.messages": [{"role": "tool", "parts": [text_part, denial]}]}
    refund = {"order": "A-1", "to": "SECRET", "cents": 987654321}
    rules = 'drop_content = true\nkeep_arguments = ["order"]\ndrop_attributes = ["user.*"]'
    with open_private_store(tmp_path, rules) as workspace:
        store = Harness(workspace)
        store.send_records(
            build_agent_span("t", resource={"service.name": "my shop", "process.command_args": ["agent", "SECRET"]}),
            build_chat_span("t", attributes=content, events=[("gen_ai.user.message", {"content": "SECRET"})]),
            build_chat_span("t", attributes=input_attributes, start=10),
            build_chat_span("t", None, None, error="SECRET: timed out", start=20),
            build_tool_span(
                "t", "refund", refund | {"idempotency_key": "k1"}, attributes={"gen_ai.tool.call.result": "SECRET"}
            ),
            build_tool_span("t", "refund", {"idempotency_key": "k2"} | dict(reversed(refund.items()))),
            build_tool_span("t", "refund", refund | {"idempotency_key": "k3", "to": "SECRET 2"}),
            Log("note", {"prompt": "SECRET"}, "t", body={"SECRET": "SECRET"}),
        )
        store.add_evidence(*({"kind": "effect", "idempotency_key": f"k{n}", "status": "pass"} for n in (1, 2, 3)))
        [trial] = store.query_rows("from trials")
        assert (trial["service"], trial["input_tokens"], trial["unpriced_calls"]) == ("my shop", 2000, 1)
        assert (trial["effects_verified"], trial["effects_duplicate"], trial["effects_denied"]) == (3, 1, 1)
        assert store.query_rows("select distinct arguments ->> 'order' as a from tool_calls where tool = 'refund'") == [
            {"a": "A-1"}
        ]
        stored = read_store_files(workspace)
        assert b"acme" in stored and b"SECRET" not in stored and b"987654321" not in stored


def test_mask_applies_to_every_text_and_evidence_still_matches(tmp_path):
    jane, card = "jane@shop.example", 4111111111111111
    escape_strings = json.dumps({"note": f"to\n{jane}", jane: card}).replace("@", "\\u0040")
    resource = {"service.name": "shop", "owner": jane}
    with open_private_store(tmp_path, f"mask = ['{EMAIL}', '{CARD}', '1000']") as workspace:
        store = Harness(workspace, CUSTOM_PRICE_POLICY)
        store.send_records(
            build_agent_span(
                "t", {"outcomegate.trial.id": jane, "bank.account": card, jane: [{"a": jane}]}, resource=resource
            ),
            build_chat_span("t", 1000),
            build_tool_span("t", "mail", attributes={"gen_ai.tool.call.arguments": escape_strings}),
            build_tool_span("t", "mail", {"note": "to\njohn@shop.example", jane: card}),
            Span("t", jane, parent="root", error=jane, events=[(jane, {"to": jane})]),
            Log(jane, {"to": jane}, "t", body=jane),
        )
        store.add_evidence({"trial_id": jane, "status": "pass", "detail": f"wrote to {jane}"})
        store.add_evidence({"trial_id": store.query_rows("from trials")[0]["trial_id"], "kind": "quality", "score": 1})

        [trial] = store.query_rows("from trials")
        assert (trial["outcome"], trial["quality"], trial["input_tokens"]) == ("verified", 1, 1000)
        calls = store.query_rows("from tool_calls")
        assert len({call["arguments_hash"] for call in calls}) == 2
        assert all(call["arguments"]["note"].startswith("to\n[masked:") for call in calls)
        stored = read_store_files(workspace)
        assert derive_trace_id("t").encode() in stored and b"shop.example" not in stored and b"41111111" not in stored


_texts = st.lists(st.sampled_from(["a@b.example", "1" * 16, " ", '"', "\\", "\n", "é", "{", "x"])).map("".join)
_values = st.recursive(
    _texts | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(_texts, inner) | inner.map(json.dumps)
)


@settings(max_examples=60)
@given(_values)
def test_masker_leaves_no_match_and_is_idempotent(value):
    masker = Masker(b"key", [EMAIL, CARD])
    masked = masker.mask(value)
    assert "a@b.example" not in json.dumps(masked) and "1" * 16 not in json.dumps(masked)
    assert masker.mask(masked) == masked


@pytest.mark.parametrize(("pattern", "message"), [("(", "RE2"), ("(?=a)", "RE2"), ("a*", "empty text")])
def test_policy_rejects_invalid_mask_pattern(pattern, message):
    with pytest.raises(ValidationError, match=message):
        parse_policy(f"privacy.mask = ['{pattern}']")


def test_remote_backend_rejects_server_with_different_privacy_rules(server):
    with closing(RemoteBackend(server.server_info.url, None, None, is_local=True)) as backend:
        backend.require_privacy(parse_policy(""))
        with pytest.raises(UserError, match="privacy"):
            backend.require_privacy(parse_policy("privacy.drop_content = true"))


@pytest.mark.integration
@requires_public_data
def test_drop_content_preserves_metrics_of_framework_fixtures(tmp_path):
    directories = sorted(path.parent for path in (PUBLIC_DATA / "frameworks").glob("*/*/expected.json"))
    requests = [
        (signal, payload.replace(b"conv-7f3a", b"conv-%04d" % index))
        for index, directory in enumerate(directories)
        for path in sorted(directory.glob("*-[0-9]*"))
        for signal, payload in read_requests(path)
    ]
    queries = [
        "from trials order by all",
        "from llm_calls order by all",
        "select trial_id, tool, status, reason, attempts from effects order by all",
        """select * exclude (arguments, arguments_hash, effect_id),
            count(*) over (partition by trial_id, arguments_hash) as alike
        from tool_calls order by all""",
    ]
    texts = "select attributes as text from spans union all select events from spans union all select body from logs"
    queries.append(f"select count(*) as n from ({texts}) where regexp_matches(text, '(?i)order [a-z]?-?\\d|A-1001')")
    results = []
    for name, rules in {"original": "", "private": "drop_content = true"}.items():
        with open_private_store(tmp_path / name, rules) as workspace:
            store = Harness(workspace)
            store.backend.ingest_requests(requests)
            results.append([store.query_rows(query) for query in queries])
    (*original_results, [original_count]), (*redacted_results, [remaining_count]) = results
    for expected, actual in zip(original_results, redacted_results, strict=True):
        assert [row for row in expected if row not in actual] == [row for row in actual if row not in expected] == []
    assert original_count["n"] > 100 and remaining_count["n"] == 0
