"""Reading a span's messages and attributes for display."""

import json

import pytest

from outcomegate.app.web.content import MAX_TEXT_LENGTH, read_span
from tests.support.otlp import Log, Span

CALL = {"function": {"name": "refund", "arguments": '{"id":7}'}}
CONVERSATION = [("user", [("", "Hello")]), ("assistant", [("calls refund", '{\n  "id": 7\n}')])]
INDEXED_CALL_PREFIX = "llm.output_messages.0.message.tool_calls.0.tool_call.function"
ATTRIBUTES_BY_CONVENTION = {
    "parts": {
        "gen_ai.input.messages": [{"role": "user", "parts": [{"type": "text", "content": "Hello"}]}],
        "gen_ai.output.messages": json.dumps(
            [{"role": "assistant", "parts": [{"type": "tool_call", "name": "refund", "arguments": {"id": 7}}]}]
        ),
    },
    "indexed": {
        "llm.output_messages.0.message.role": "assistant",
        f"{INDEXED_CALL_PREFIX}.name": "refund",
        f"{INDEXED_CALL_PREFIX}.arguments": '{"id":7}',
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Hello",
        "input.value": "the same again",
    },
    "request and response": {
        "mlflow.spanInputs": json.dumps({"messages": [{"role": "user", "content": "Hello"}]}),
        "mlflow.spanOutputs": json.dumps({"choices": [{"message": {"role": "assistant", "tool_calls": [CALL]}}]}),
    },
    "log records": {},
}
MALFORMED_ATTRIBUTES = {
    "gen_ai.input.messages": '[{"role": "user", "parts": [{"type": "te',
    "gen_ai.output.messages": json.dumps([{"role": None, "parts": [None, 3, {"type": 1}]}]),
    "deep": "[" * 600 + "]" * 600,
    "long": "x" * (MAX_TEXT_LENGTH + 5),
}


@pytest.fixture(scope="module")
def content(module_store):
    module_store.send_records(
        *(
            Span(name, name, attributes, id=name)
            for name, attributes in (ATTRIBUTES_BY_CONVENTION | {"malformed": MALFORMED_ATTRIBUTES}).items()
        ),
        Log("gen_ai.user.message", trace="log records", span="log records", body={"content": "Hello"}),
        Log("gen_ai.choice", trace="log records", span="log records", time=1, body={"message": {"tool_calls": [CALL]}}),
    )
    with module_store.workspace.analyzer.open_session(module_store.backend.policy, sql="from spans") as session:
        spans = session.fetch_rows("select name, seq, span_id from spans")
        return {span["name"]: read_span(session, span["seq"], span["span_id"]) for span in spans}


@pytest.mark.parametrize("convention", ATTRIBUTES_BY_CONVENTION)
def test_read_span_parses_conversation_of_each_convention(content, convention):
    assert content[convention].messages == CONVERSATION


def test_read_span_preserves_truncated_and_malformed_values(content):
    malformed = content["malformed"]
    assert malformed.messages[0] == ("input", [("", MALFORMED_ATTRIBUTES["gen_ai.input.messages"])])
    assert [text for _, text in malformed.messages[1].parts] == ["null", "3", '{\n  "type": 1\n}']
    assert dict(malformed.attributes) == {
        "deep": MALFORMED_ATTRIBUTES["deep"],
        "long": "x" * MAX_TEXT_LENGTH + "… and 5 more characters",
    }
