"""Every text file that users save is read in the encoding that its byte-order mark specifies."""

import gzip
import json

import pytest
from google.protobuf.json_format import MessageToDict

from outcomegate.app.evals.documents import read_documents
from outcomegate.collector.evidence.files import read_evidence
from outcomegate.collector.importers.otlp_files import read_requests
from outcomegate.collector.otlp.signals import TRACES
from outcomegate.core.config.loading import read_policy
from outcomegate.core.errors import UserError
from tests.support.cli import invoke_cli
from tests.support.harness import Harness
from tests.support.otlp import Span, build_trace_request

NAME = "café-請求-🧾"
JUNIT = '<?xml version="1.0" encoding="{}"?>\n<testsuite><testcase name="{}"/></testsuite>'


@pytest.fixture(params=["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def encode_text(request):
    """A function that encodes text with a byte-order mark and Windows line endings."""
    return lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(request.param)


def read_verifiers(content, **options):
    return read_evidence(content, defaults={"trial_id": "t"}, **options)["verifier"].to_pylist()


def test_read_evidence_honours_byte_order_mark_in_every_format(encode_text):
    record = json.dumps({"trial_id": "t", "status": "pass", "verifier": NAME}, ensure_ascii=False)
    csv_text = f"Title\ntrial_id\tstatus\tverifier\nt\tpass\t{NAME}\n"
    for text in (csv_text, f"{record}\n", f"[\n{record}]", JUNIT.format("UTF-16", NAME), JUNIT.format("UTF-8", NAME)):
        assert read_verifiers(encode_text(text)) == [NAME]


def test_read_evidence_prefers_byte_order_mark_to_encoding_option(encode_text):
    assert read_verifiers(encode_text(f"trial_id,status,verifier\nt,pass,{NAME}"), encoding="cp1252") == [NAME]


@pytest.mark.parametrize(
    ("encoding", "name"), [("ISO-8859-1", "café"), ("windows-1252", "café €"), ("KOI8-R", "счёт"), ("UTF-16", NAME)]
)
def test_read_evidence_honours_declared_xml_encoding(encoding, name):
    assert read_verifiers(JUNIT.format(encoding, name).encode(encoding)) == [name]


@pytest.mark.parametrize(("declared", "actual"), [("UTF-8", "cp932"), ("UTF-16", "utf-8"), ("Shift_JIS", "shift_jis")])
def test_xml_in_wrong_or_multibyte_declared_encoding_requires_encoding_option(declared, actual):
    content = JUNIT.format(declared, "請求").encode(actual)
    with pytest.raises(UserError, match=r"line \d: not valid XML.*--encoding"):
        read_verifiers(content)
    assert read_verifiers(content, encoding=actual) == ["請求"]


def test_read_evidence_reports_line_of_truncated_utf_16():
    with pytest.raises(UserError, match="line 3: not text in UTF-16"):
        read_evidence("trial_id,status\n上,pass\nb,pass".encode("utf-16")[:-1])


def test_read_policy_honours_byte_order_mark(encode_text, tmp_path):
    (path := tmp_path / "policy.toml").write_bytes(encode_text(f'[tools]\nread_only = ["{NAME}"]\n'))
    assert read_policy(path).tools.read_only == [NAME]


def test_read_documents_honours_byte_order_mark(encode_text, tmp_path):
    line = f'{{"id": "{NAME}"}}\n'
    for suffix, text, count in (("json", line, 1), ("jsonl", line * 2, 2), ("yaml", line, 1), ("json", "\n", 0)):
        (path := tmp_path / f"cases.{suffix}").write_bytes(encode_text(text))
        assert read_documents(path) == [{"id": NAME}] * count


def test_read_requests_honours_byte_order_mark(encode_text, tmp_path):
    document = MessageToDict(build_trace_request([Span("t", NAME)]))
    line = json.dumps(document, ensure_ascii=False) + "\n"
    indented = json.dumps(document, ensure_ascii=False, indent=2)
    for content, count in (
        (encode_text(line * 2), 2),
        (encode_text(indented), 1),
        (gzip.compress(encode_text(line)), 1),
    ):
        (path := tmp_path / "traces").write_bytes(content)
        requests = [TRACES.parse(payload) for _, payload in read_requests(path)]
        assert [request.resource_spans[0].scope_spans[0].spans[0].name for request in requests] == [NAME] * count


@pytest.mark.parametrize("length", [*b' "[]{', 0xFEFF])
def test_read_requests_does_not_decode_length_prefix_as_utf_32(tmp_path, length):
    candidates = (
        TRACES.request_class(resource_spans=[{"schema_url": "x" * size}]).SerializeToString()
        for size in range(length - 10, length)
    )
    payload = next(payload for payload in candidates if len(payload) == length)
    (path := tmp_path / "traces").write_bytes(length.to_bytes(4) + payload)
    assert list(read_requests(path)) == [(TRACES, payload)]


def test_commands_read_utf_16_standard_input_and_encoding_option(server, tmp_path, monkeypatch):
    def run_cli(*arguments, stdin=""):
        return invoke_cli(*arguments, "--db", server.workspace.store.path, stdin=stdin.encode("utf-16"))

    monkeypatch.chdir(tmp_path)
    (tmp_path / "legacy.csv").write_text("trial_id,status\ncafé €,pass\n", encoding="cp1252")
    arguments = ("evidence", "add", "legacy.csv")
    with pytest.raises(UserError, match=r"legacy\.csv: line 2: not text in UTF-8; name its encoding, as in --encoding"):
        run_cli(*arguments)
    with pytest.raises(UserError, match="--encoding 'hex' is not a known text encoding"):
        run_cli(*arguments, "--encoding", "hex")
    assert run_cli(*arguments, "-", "--encoding", "cp1252", stdin=f"trial_id,status\n{NAME},pass\n").exit_code == 0
    assert Harness(server.workspace).query_rows("select trial_id from evidence order by seq") == [
        {"trial_id": "café €"},
        {"trial_id": NAME},
    ]
    result = run_cli("sql", "-", "--format", "json", stdin=f"select '{NAME}' as name")
    assert json.loads(result.stdout) == [{"name": NAME}]
