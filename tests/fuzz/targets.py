"""Fuzz targets and their seeds. A target accepts any bytes, and the code under test may raise only `UserError`."""

import base64
import gzip
import json
import re
import tempfile
from compression import zstd
from contextlib import suppress
from pathlib import Path

from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import KeyValueList
from opentelemetry.proto.metrics.v1.metrics_pb2 import Metric

from outcomegate.collector.evidence.files import read_evidence
from outcomegate.collector.evidence.records import build_evidence_table
from outcomegate.collector.importers.otlp_files import read_requests
from outcomegate.collector.otlp.decode import decode_spans
from outcomegate.collector.otlp.json_columns import convert_canonical_json
from outcomegate.collector.otlp.json_encoding import convert_json_request
from outcomegate.collector.otlp.signals import METRICS, SIGNALS, TRACES
from outcomegate.collector.pipeline.ingest import DECODERS
from outcomegate.core.errors import UserError
from tests.support.any_otlp import convert_attributes
from tests.support.otlp import Log, Span, build_logs_request, build_trace_request, to_key_values

FINDINGS = Path(__file__).with_name("findings")
_VALUES = {"text": 'a "b"\n\0é', "count": -7, "share": 0.5, "on": True, "raw": b"\xff", "deep": [1, {"a": [None]}]}


def fuzz_otlp_json(data):
    """Check that accepted JSON decodes to valid rows, and that the columnar and general converters agree."""
    for signal in SIGNALS.values():
        try:
            columnar_payload = convert_canonical_json(signal, data)
            payload = convert_json_request(signal, data)
            signal.parse(payload)
        except UserError:
            continue
        if columnar_payload is not None:
            assert _decode_rows(signal, columnar_payload) == _decode_rows(signal, payload)
        _decode_rows(signal, payload)


def _decode_rows(signal, payload):
    rows = DECODERS[signal]([payload]).rows
    rows.validate(full=True)
    return rows.to_pylist()


def fuzz_attribute_values(data):
    """Check that the stored JSON of `data`, a `KeyValueList`, equals the reference conversion."""
    try:
        attributes = KeyValueList.FromString(data)
        attributes.DiscardUnknownFields()
        request = build_trace_request([Span("t")])
        request.resource_spans[0].scope_spans[0].spans[0].attributes.extend(attributes.values)
        payload = request.SerializeToString()
        TRACES.parse(payload)
    except DecodeError, UserError:
        return
    assert json.loads(decode_spans([payload]).rows["attributes"][0].as_py()) == convert_attributes(attributes.values)


def fuzz_file_framing(data):
    """Read `data` as an OTLP file."""
    with tempfile.NamedTemporaryFile() as file, suppress(UserError):
        file.write(data)
        file.flush()
        for signal, payload in read_requests(Path(file.name)):
            assert signal in SIGNALS.values() and isinstance(payload, bytes)


def fuzz_evidence(data):
    """Parse `data` as an evidence file and as a request body."""
    with suppress(UserError):
        read_evidence(data).validate(full=True)
    try:
        records = json.loads(data)
    except ValueError, RecursionError:
        return
    with suppress(UserError):
        build_evidence_table(("record", record) for record in (records if isinstance(records, list) else [records]))


def _build_requests():
    histogram = {"data_points": [{"count": 2, "sum": 1.5, "bucket_counts": [1, 1], "explicit_bounds": [1.0]}]}
    metrics = [Metric(name="h", histogram=histogram), Metric(name="s", sum={"data_points": [{"as_int": 1}]})]
    return [
        build_trace_request([Span("t", attributes=_VALUES, parent="p", error="e", events=[("event", _VALUES)])]),
        build_logs_request([Log("event", _VALUES, "t", "s", body=_VALUES)]),
        METRICS.request_class(resource_metrics=[{"scope_metrics": [{"metrics": metrics}]}]),
    ]


def _build_json_seeds():
    """Return requests in the protobuf JSON mapping (base64 ids, enum names) and in OTLP/JSON."""

    def encode_id_as_hex(match):
        return f'{match[1]}"{base64.b64decode(match[2]).hex()}"'

    protobuf_json = [json.dumps(MessageToDict(request)) for request in _build_requests()]
    scalar_request = build_trace_request([Span("t", attributes={"text": "a", "count": 1}, parent="p", error="e")] * 2)
    numeric_enum_json = [
        json.dumps(MessageToDict(request, use_integers_for_enums=True))
        for request in (*_build_requests(), scalar_request)
    ]
    return [
        text.encode()
        for text in (
            *protobuf_json,
            *(re.sub('(Id": )"([^"]*)"', encode_id_as_hex, text) for text in numeric_enum_json),
        )
    ]


def _build_evidence_seeds():
    records = [
        {"trial_id": "007", "status": "pass", "observed_at": "2027-01-31T09:30:00+01:00", "detail": {"a": [1]}},
        {"kind": "effect", "trace_id": "ab" * 16, "span_id": "cd" * 8, "status": "failed", "count": 2},
        {"kind": "cost", "trial_id": 7, "amount_usd": 0.5, "item": "model", "observed_at": 1790000000},
        {"kind": "quality", "trial_id": "a", "score": "0.9", "variant": "v", "completion": "declared"},
    ]
    semicolon_csv = (
        '\ufeffResults\r\n\r\nTrial ID;Kind;Status;Score;Observed At\r\n007;quality;;"0,5";31.01.2027 09:30\r\n'
    )
    junit = """<?xml version="1.0"?><testsuite name="s" timestamp="2027-01-31T09:30:00"><testcase name="a">
        <properties><property name="trial_id" value="007"/></properties><failure message="m">text</failure>
        </testcase><testcase name="b"><skipped/></testcase></testsuite>"""
    comma_csv = "trial_id,kind,amount_usd,item\na,cost,$1.50,model\n"
    texts = [
        json.dumps(records),
        "\n".join(map(json.dumps, records)),
        *map(json.dumps, records),
        semicolon_csv,
        comma_csv,
        junit,
    ]
    return [*(text.encode() for text in texts), semicolon_csv.encode("utf-16-le")]


def _build_file_seeds():
    messages = [*_build_json_seeds(), *(request.SerializeToString() for request in _build_requests())]
    frames = [len(frame).to_bytes(4) + frame for frame in (*messages, *map(zstd.compress, messages))]
    uncompressed = [*messages, *frames, b"\n".join(_build_json_seeds()), b"".join(frames)]
    return [*uncompressed, *map(gzip.compress, uncompressed), *map(zstd.compress, uncompressed)]


TARGETS = {
    "otlp_json": (fuzz_otlp_json, _build_json_seeds),
    "attribute_values": (
        fuzz_attribute_values,
        lambda: [KeyValueList(values=to_key_values(_VALUES)).SerializeToString()],
    ),
    "file_framing": (fuzz_file_framing, _build_file_seeds),
    "evidence": (fuzz_evidence, _build_evidence_seeds),
}
