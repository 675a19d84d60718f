"""The backend for a running server, over HTTP."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote

import httpx
from pydantic import BaseModel
from tenacity import retry, retry_if_result, stop_after_attempt, wait_fixed

from outcomegate.analyzer.gate.report import Report
from outcomegate.app.backends.operations import Operation
from outcomegate.app.backends.request_window import submit_requests
from outcomegate.app.runtime.policy_source import POLICY_ERROR_HEADER, record_source
from outcomegate.app.runtime.privacy import PRIVACY_HEADER, compute_privacy_hash
from outcomegate.collector.receivers.statuses import ERROR_CODE_HEADER, ERROR_CODES, RETRY_AFTER_SECONDS, STATUS_CODES
from outcomegate.core.config.analysis import AnalysisPolicy
from outcomegate.core.config.loading import Policy
from outcomegate.core.errors import BusyError, UserError
from outcomegate.core.formatting import escape_control_characters

# PyArrow and protobuf are imported on use, because `gate` and `explain` start faster without them.
if TYPE_CHECKING:
    import pyarrow as pa

    from outcomegate.collector.otlp.signals import Signal

_MAX_ATTEMPTS = 30
_RETRYABLE_STATUSES = (429, 503)
_MAX_CONCURRENT_EXPORTS = 16

_log = logging.getLogger(__name__)


class RemoteBackend:
    """A `Backend` that sends requests to `url` with `token`. If `policy` is None, the server's policy applies.

    `is_local` disables proxies and certificate verification. The certificate is for the server's public name, and the
    lock on the server info file already proves that the port belongs to the server.
    """

    def __init__(self, url: str, token: str | None, policy: AnalysisPolicy | None, *, is_local: bool = False) -> None:
        self.url = url
        self._policy = policy
        self._has_warned = False
        self._policy_json = policy and policy.model_dump(mode="json", exclude_unset=True)
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            self._http = httpx.Client(
                base_url=url,
                headers=headers,
                timeout=httpx.Timeout(None, connect=10),
                trust_env=not is_local,
                verify=url.lower().startswith("https") and not is_local,  # Loading the certificates is slow.
            )
        except httpx.InvalidURL as error:
            raise UserError(f"{url!r} is not a URL: {error}") from None

    def require_privacy(self, policy: Policy) -> None:
        """Raise UserError if `policy` has privacy rules that differ from the server's, which redacts the data."""
        if privacy_hash := compute_privacy_hash(policy):
            with self._translate_http_errors():
                if self._http.get("/healthz").headers.get(PRIVACY_HEADER) != privacy_hash:
                    raise UserError(
                        f"the server at {self.url} does not have this policy's [privacy]: start it with that policy"
                    )

    def run_operation[Request: BaseModel, Result: BaseModel](
        self, operation: Operation[Request, Result], request: Request
    ) -> Result:
        body = {"request": request.model_dump(mode="json"), "policy": self._policy_json}
        response = self._post_request(f"/api/operations/{operation.name}", json=body)
        result = operation.result_type.model_validate_json(response.content)
        if self._policy and isinstance(result, Report):
            record_source(result, self._policy)
        return result

    def run_sql(self, query: str, parameters: Mapping[str, Any] | None = None) -> pa.Table:
        from outcomegate.app.backends.arrow_stream import ARROW_MEDIA_TYPE, deserialize_table

        body = {"query": query, "parameters": parameters, "policy": self._policy_json}
        return deserialize_table(
            self._post_request("/api/sql", json=body, headers={"Accept": ARROW_MEDIA_TYPE}).content
        )

    def ingest_requests(self, requests: Iterable[tuple[Signal, bytes]]) -> int:
        with ThreadPoolExecutor(_MAX_CONCURRENT_EXPORTS) as executor:
            return submit_requests(
                lambda signal, payload: executor.submit(self._send_export_request, signal, payload), requests
            )

    def add_evidence(self, records: pa.Table) -> int:
        from outcomegate.app.backends.arrow_stream import ARROW_MEDIA_TYPE, serialize_table

        response = self._post_request(
            "/api/evidence", content=serialize_table(records), headers={"Content-Type": ARROW_MEDIA_TYPE}
        )
        return int(response.json()["added"])

    def write_backup(self, sink: IO[bytes]) -> None:
        with (
            self._translate_http_errors(),
            self._http.stream("POST", "/api/backup", json={"policy": self._policy_json}) as response,
        ):
            if not response.is_success:
                response.read()
                raise _parse_error(response)
            sink.writelines(response.iter_bytes())

    def close(self) -> None:
        self._http.close()

    def _send_export_request(self, signal: Signal, payload: bytes) -> int:
        response = self._post_request(
            f"/v1/{signal.name}", content=payload, headers={"Content-Type": "application/x-protobuf"}
        )
        export_response: Any = signal.response_class.FromString(response.content)
        return int(getattr(export_response.partial_success, f"rejected_{signal.items_field}"))

    def _post_request(self, path: str, **request: Any) -> httpx.Response:
        response = self._post_with_retry(path, **request)
        if not response.is_success:
            raise _parse_error(response)
        if (error := response.headers.get(POLICY_ERROR_HEADER)) and not self._has_warned:
            self._has_warned = True
            _log.warning(
                "The server uses its last valid policy, as its file is invalid: %s",
                escape_control_characters(unquote(error)),
            )
        return response

    @retry(
        retry=retry_if_result(lambda response: response.status_code in _RETRYABLE_STATUSES),
        stop=stop_after_attempt(_MAX_ATTEMPTS),
        wait=wait_fixed(RETRY_AFTER_SECONDS),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )
    def _post_with_retry(self, path: str, **request: Any) -> httpx.Response:
        """Return the first response whose status is not retryable, or the last response after _MAX_ATTEMPTS."""
        with self._translate_http_errors():
            return self._http.post(path, **request)

    @contextmanager
    def _translate_http_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx.HTTPError as error:
            raise BusyError(f"cannot reach the server at {self.url}: {error}") from None


def _parse_error(response: httpx.Response) -> UserError:
    """Return the exception for the error code header of `response`, or else for its HTTP status."""
    error_classes: list[type[UserError]] = [
        *(error_class for error_class, code in ERROR_CODES.items() if code == response.headers.get(ERROR_CODE_HEADER)),
        *(error_class for error_class, (status, _) in STATUS_CODES.items() if status == response.status_code),
        UserError,
    ]
    return error_classes[0](_parse_error_message(response))


def _parse_error_message(response: httpx.Response) -> str:
    content_type = response.headers.get("content-type")
    if content_type == "application/x-protobuf":
        from google.rpc.status_pb2 import Status

        return str(Status.FromString(response.content).message)
    message = response.json().get("message") if content_type == "application/json" else None
    return str(message or f"the server responded with status {response.status_code} {response.reason_phrase}")
