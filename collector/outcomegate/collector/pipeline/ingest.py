"""The entry point for telemetry: queues requests, decodes them in batches, and commits once per batch."""

import logging
import threading
from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

from google.protobuf.message import Message

from outcomegate.collector.otlp.decode import DecodedBatch, decode_logs, decode_spans
from outcomegate.collector.otlp.metrics import decode_metrics
from outcomegate.collector.otlp.signals import LOGS, METRICS, TRACES, Signal
from outcomegate.collector.pipeline.writer import Writer
from outcomegate.core.errors import BusyError, ForbiddenError, UserError

MAX_QUEUED_BYTES = 128 * 2**20
_BATCH_BYTES = 4 * 2**20
DECODERS = {TRACES: decode_spans, LOGS: decode_logs, METRICS: decode_metrics}

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _QueuedRequest:
    signal: Signal
    payload: bytes
    future: Future[int]
    has_invalid_utf8: bool
    """The repair runs Python code per field, so it is deferred to the decoder thread."""


class Ingest:
    """A bounded request queue. One thread decodes a batch while another commits the previous batch."""

    def __init__(self, writer: Writer) -> None:
        self.item_counts: Counter[tuple[str, str]] = Counter()
        """Items since start-up, by signal and result: `stored`, `repeated` or `rejected`."""
        self.error_counts: Counter[tuple[str, int]] = Counter()
        """Requests that a receiver rejected, by signal and HTTP status. A gRPC code counts as its HTTP equivalent."""
        self.queued_bytes = 0
        self._writer = writer
        self._queue: deque[_QueuedRequest] = deque()
        self._queue_changed = threading.Condition()
        self._is_closing = False
        self._decoder_thread = threading.Thread(target=self._run_decoder, name="decoder", daemon=True)
        self._decoder_thread.start()

    def submit(self, signal: Signal, payload: bytes, allowed_service: str | None = None) -> Future[int]:
        """Queue the protobuf `payload`, and return a future of its rejected item count that resolves after the commit.

        If `allowed_service` is set, every resource must have that `service.name`.
        """
        try:
            message, has_invalid_utf8 = signal.parse(payload), False
        except UserError:
            message, has_invalid_utf8 = signal.parse(payload, is_lenient=True), True
        if allowed_service is not None:
            _check_service_name(signal, message, allowed_service)
        request = _QueuedRequest(signal, payload, Future(), has_invalid_utf8)
        request.future.set_running_or_notify_cancel()
        with self._queue_changed:
            if self._is_closing:
                raise BusyError("the receiver is stopping")
            if self.queued_bytes + len(payload) > MAX_QUEUED_BYTES:
                raise BusyError(f"the ingest queue is full: its limit is {MAX_QUEUED_BYTES // 2**20} MiB")
            self.queued_bytes += len(payload)
            self._queue.append(request)
            self._queue_changed.notify()
        return request.future

    def close(self) -> None:
        """Commit the queued requests, then stop the threads."""
        with self._queue_changed:
            self._is_closing = True
            self._queue_changed.notify()
        self._decoder_thread.join()

    def _run_decoder(self) -> None:
        with ThreadPoolExecutor(1, "writer") as committer:
            pending_commit: Future[None] | None = None
            while batch := self._take_batch():
                for requests, decoded in self._decode_batch(batch):
                    if pending_commit:
                        pending_commit.result()
                    pending_commit = committer.submit(self._commit_batch, requests, decoded)

    def _take_batch(self) -> list[_QueuedRequest]:
        """Wait for requests, and return about `_BATCH_BYTES` of one signal. The list is empty after `close`."""
        with self._queue_changed:
            self._queue_changed.wait_for(lambda: self._queue or self._is_closing)
            batch: list[_QueuedRequest] = []
            other_signals, batch_bytes = [], 0
            while self._queue and batch_bytes < _BATCH_BYTES:
                request = self._queue.popleft()
                if batch and request.signal is not batch[0].signal:
                    other_signals.append(request)
                else:
                    batch.append(request)
                    batch_bytes += len(request.payload)
            self._queue.extendleft(reversed(other_signals))
            return batch

    def _decode_batch(self, batch: list[_QueuedRequest]) -> list[tuple[list[_QueuedRequest], DecodedBatch]]:
        """Return sub-batches with their decoded rows. On an error, bisect so that only the invalid request fails."""
        try:
            payloads = [
                request.signal.repair(request.payload) if request.has_invalid_utf8 else request.payload
                for request in batch
            ]
            return [(batch, DECODERS[batch[0].signal](payloads))]
        except BaseException as error:  # A Rust panic in ptars does not derive from Exception.
            if len(batch) > 1:
                return self._decode_batch(batch[: len(batch) // 2]) + self._decode_batch(batch[len(batch) // 2 :])
            self._release_queued_bytes(batch)
            batch[0].future.set_exception(UserError(f"not a valid OTLP {batch[0].signal.name} request: {error}"))
            return []

    def _commit_batch(self, batch: list[_QueuedRequest], decoded: DecodedBatch) -> None:
        signal = batch[0].signal
        try:
            stored_count = self._writer.append_telemetry(signal, decoded)
        except Exception as error:
            if len(batch) > 1 and not isinstance(error, BusyError):  # Isolate the request that caused the error.
                for request in batch:
                    for single_batch, single_decoded in self._decode_batch([request]):
                        self._commit_batch(single_batch, single_decoded)
                return
            _log.error("could not store %d requests: %s", len(batch), error)
            self._release_queued_bytes(batch)
            for request in batch:
                request.future.set_exception(BusyError(f"could not store the request: {error}"))
            return
        self.item_counts[signal.name, "stored"] += stored_count
        self.item_counts[signal.name, "repeated"] += len(decoded.rows) - stored_count
        self.item_counts[signal.name, "rejected"] += sum(decoded.rejected_counts)
        self._release_queued_bytes(batch)
        for request, rejected_count in zip(batch, decoded.rejected_counts, strict=True):
            request.future.set_result(rejected_count)

    def _release_queued_bytes(self, batch: list[_QueuedRequest]) -> None:
        with self._queue_changed:
            self.queued_bytes -= sum(len(request.payload) for request in batch)


def _check_service_name(signal: Signal, request: Message, service: str) -> None:
    for _, resource_groups in request.ListFields():
        for resource_group in resource_groups:
            attributes = resource_group.resource.attributes  # Strings are bytes after a lenient parse.
            names = {pair.value.string_value for pair in attributes if pair.key in ("service.name", b"service.name")}
            if names not in ({service}, {service.encode()}):
                raise ForbiddenError(f"this token may send only the {signal.name} whose service.name is {service!r}")
