"""Reads OTLP files (protobuf, JSON, JSON Lines or length-prefixed frames, optionally compressed) as requests."""

import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path
from typing import IO, Any

from google.protobuf.message import Message

from outcomegate.collector.otlp.compression import (
    decompress,
    detect_compression,
    open_decompressed,
    translate_decompression_errors,
)
from outcomegate.collector.otlp.json_columns import MIN_COLUMNAR_BYTES, convert_canonical_json
from outcomegate.collector.otlp.json_encoding import convert_json_document, detect_signals
from outcomegate.collector.otlp.signals import MAX_REQUEST_BYTES, SIGNALS, TRACES, Signal
from outcomegate.core.errors import TooLargeError, UserError
from outcomegate.core.text_files import get_encoding

OtlpRequest = tuple[Signal, bytes]

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".pb", ".binpb", ".bin", ".proto", ".protobuf", ".otlp", ".gz", ".zst"}
_JSON_START = re.compile(r'\s*(\[\s*\]|(\[\s*)?(\{\s*["}]|$))', re.ASCII)
_MAX_LENGTH_PREFIX_BYTE = MAX_REQUEST_BYTES >> 24


class NotOtlpError(UserError):
    """The file is well-formed JSON that contains no telemetry."""


def list_otlp_files(directory: Path) -> list[Path]:
    """Return the sorted, non-hidden files under `directory` whose suffix may denote OTLP."""
    return sorted(
        path
        for path in directory.rglob("*")
        if path.is_file() and path.suffix.lower() in _SUFFIXES and not path.name.startswith(".")
    )


def read_requests(path: Path) -> Iterator[OtlpRequest]:
    """Yield the signal and protobuf payload of each request in the file at `path`."""
    with path.open("rb") as file:
        compression = detect_compression(file.peek())
        with translate_decompression_errors(compression):
            yield from _read_stream(open_decompressed(file, compression))


def _read_stream(source: IO[bytes]) -> Iterator[OtlpRequest]:
    stream = io.BufferedReader(source, 2**16)  # type: ignore[type-var]
    head = stream.peek()[:4096]
    encoding = get_encoding(head)
    if _JSON_START.match(head.decode(encoding, "replace")):
        for line_number, document in _iterate_documents(io.TextIOWrapper(stream, encoding, errors="replace")):
            yield from _convert_document(line_number, document)
    elif head[0] <= _MAX_LENGTH_PREFIX_BYTE:
        for frame in _iterate_frames(stream):
            yield from _read_stream(io.BytesIO(decompress(frame, detect_compression(frame))))
    else:
        payload = decompress(stream.read(MAX_REQUEST_BYTES + 1), "identity")
        yield _detect_protobuf_signal(payload), payload


def _iterate_frames(stream: IO[bytes]) -> Iterator[bytes]:
    while prefix := stream.read(4):
        length = int.from_bytes(prefix)
        if length > MAX_REQUEST_BYTES:
            raise TooLargeError(f"a message of {length} bytes exceeds the limit of {MAX_REQUEST_BYTES // 2**20} MiB")
        frame = stream.read(length)
        if len(prefix) < 4 or len(frame) < length:
            raise UserError("the file is truncated in the middle of a message")
        yield frame


def _iterate_documents(text: IO[str]) -> Iterator[tuple[int, str]]:
    """Yield the line number and text of each JSON line, or of a single multi-line document."""
    lines: Iterable[tuple[int, str]] = (
        (line_number, line) for line_number, line in enumerate(text, 1) if not line.isspace()
    )
    for index, (line_number, line) in enumerate(lines):
        yield line_number, line + text.read() if index == 0 and not line.rstrip().endswith(("}", "]")) else line


def _convert_document(line_number: int, text: str) -> Iterator[OtlpRequest]:
    for signal in SIGNALS.values() if len(text) > MIN_COLUMNAR_BYTES else ():
        if signal.request_class.DESCRIPTOR.fields[0].json_name in text[:50] and (
            payload := convert_canonical_json(signal, text.encode())
        ):
            yield signal, payload
            return
    try:
        document = json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(f"line {line_number + error.lineno - 1}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise UserError(f"line {line_number}: not valid JSON: {error}") from None
    for request in document if isinstance(document, list) else [document]:
        signals = detect_signals(request) if isinstance(request, dict) else []
        if not signals and request != {}:
            raise NotOtlpError(f"line {line_number}: not OTLP: no resourceSpans, resourceLogs or resourceMetrics")
        for signal in signals:
            try:
                yield signal, convert_json_document(signal, request)
            except UserError as error:
                raise UserError(f"line {line_number}: {error}") from None


def _detect_protobuf_signal(payload: bytes) -> Signal:
    """Return the signal whose schema recognizes the most bytes of `payload`, since protobuf carries no type name."""
    recognized_bytes: dict[Signal, int] = {}
    for is_lenient, signal in product((False, True), SIGNALS.values()):
        if signal in recognized_bytes:
            continue
        try:
            message: Message = signal.parse(payload, is_lenient=is_lenient)
        except UserError:
            continue
        if signal is TRACES and _has_start_time(message):
            return signal
        # In lenient mode any submessage parses as a span's name.
        if signal is TRACES and is_lenient and not _has_span_ids(message):
            continue
        message.DiscardUnknownFields()
        recognized_bytes[signal] = message.ByteSize()
        if recognized_bytes[signal] == len(payload):
            break
    if not any(recognized_bytes.values()):
        raise UserError("neither OTLP protobuf nor JSON")
    return max(recognized_bytes, key=recognized_bytes.__getitem__)


def _has_start_time(request: Any) -> bool:
    """Return whether a span has a start time. No log or metric field has that field number and wire type."""
    return any(span.start_time_unix_nano for span in _iterate_spans(request))


def _has_span_ids(request: Any) -> bool:
    return any((len(span.trace_id), len(span.span_id)) == (16, 8) for span in _iterate_spans(request))


def _iterate_spans(request: Any) -> Iterator[Any]:
    for resource_group in request.resource_spans:
        for scope_group in resource_group.scope_spans:
            yield from scope_group.spans
