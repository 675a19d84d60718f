"""The `http` verifier: sends a GET request and evaluates its status and the JSON of every page."""

import json
import logging
import re
import time
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx

from outcomegate.app.verification.clients.binding import BoundValues, SecretMasker, Template, UnavailableError
from outcomegate.app.verification.clients.json_path import ItemList, JsonPath
from outcomegate.app.verification.clients.pagination import PageMetadata, Paginator
from outcomegate.app.verification.clients.protocol import Observation, hash_state
from outcomegate.app.verification.clients.retry_after import NO_RETRY_TIME, RetryAfterError, parse_retry_after
from outcomegate.core.config.verifiers import HttpVerifier
from outcomegate.core.time import get_utc_now

MAX_BODY_BYTES = 16 * 2**20
"""The limit for all pages of one response together."""
_MAX_QUOTED_VALUE_LENGTH = 80
_HTTPX_LOGGER = logging.getLogger("httpx")


class _Page(NamedTuple):
    response: httpx.Response
    body: bytes


class HttpClient:
    """Requests `verifier.url`. `base_directory` is unused."""

    def __init__(self, verifier: HttpVerifier, base_directory: Path, masker: SecretMasker) -> None:
        self._verifier, self._masker = verifier, masker
        self._url = Template(verifier.url, "url", masker)
        masker.add_url_credentials(self._url.prefix)
        if self._url.names and not re.match(r"https?://[^/?#]+[/?]", self._url.prefix, re.IGNORECASE):
            raise UnavailableError("url must contain the scheme and the host before any {value}")
        self._equals = Template(verifier.equals, "equals", masker) if isinstance(verifier.equals, str) else None
        self._json_path = JsonPath(verifier.json_path or "$")
        self._count_path = JsonPath(verifier.count_path) if verifier.count_path else None
        self._client = httpx.Client(
            headers={name: masker.expand_secrets(value, f"headers.{name}") for name, value in verifier.headers.items()},
            timeout=verifier.timeout.total_seconds(),
            limits=httpx.Limits(max_keepalive_connections=verifier.concurrency),
        )
        self._retry_time = NO_RETRY_TIME
        _HTTPX_LOGGER.addFilter(self._mask_log_record)

    def fetch_observation(self, values: BoundValues) -> Observation:
        """Return the number of matches on all pages of the response for `values`."""
        expected = self._equals.render_text(values) if self._equals else self._verifier.equals
        deadline = time.monotonic() + self._verifier.timeout.total_seconds()
        page = self._fetch_page(self._build_url(values), MAX_BODY_BYTES)
        status = page.response.status_code
        if status not in self._verifier.status:
            if status in self._verifier.absent_status:
                return Observation(0, f"HTTP {status}", hash_state(status))
            raise self._build_status_error(page.response)
        try:
            document = json.loads(page.body)
        except ValueError:
            if self._verifier.json_path or self._count_path:
                raise UnavailableError(f"HTTP {status}, but the response is not JSON") from None
            return Observation(1, f"HTTP {status}", hash_state(page.body))
        observation = self._evaluate_document(status, document, expected)
        has_total = self._count_path and (observation.match_count or not self._verifier.json_path)
        if not self._verifier.paginated or status >= 300 or has_total:
            return observation
        item_list = self._json_path.find_item_list(document)
        if item_list.items is None:
            self._validate_single_value(PageMetadata(page.response, item_list.envelopes), document, observation)
            return observation
        if item_list.selected_index is not None and 0 <= item_list.selected_index < len(item_list.items):
            return observation
        paginator = self._fetch_remaining_pages(page, item_list, deadline)
        if paginator.page_count > 1:
            item_list.items[:] = paginator.items  # The list is inside `document`.
            observation = self._evaluate_document(status, document, expected)
        if paginator.may_be_truncated and not observation.match_count:
            raise UnavailableError("the page is full, and the response does not indicate whether it is the last")
        return observation

    def close(self) -> None:
        """Close the connections and remove the log filter."""
        self._client.close()
        _HTTPX_LOGGER.removeFilter(self._mask_log_record)

    def _build_url(self, values: BoundValues) -> str:
        for name in self._url.names:
            if {".", ".."} & set(re.split(r"[/\\]", values.get_text(name))):
                raise UnavailableError(f"the value of {name!r} has a '.' or '..' segment, which would change the path")
        return self._url.render_text(values, partial(quote, safe=""))

    def _fetch_page(self, url: str | httpx.URL, max_bytes: int) -> _Page:
        if get_utc_now() < self._retry_time:
            raise RetryAfterError("no request was sent", self._retry_time)
        try:
            with self._client.stream("GET", url) as response:
                body = bytearray()
                for chunk in response.iter_bytes():
                    body += chunk
                    if len(body) > max_bytes:
                        raise UnavailableError(f"the response exceeds the limit of {MAX_BODY_BYTES // 2**20} MiB")
                return _Page(response, bytes(body))
        except httpx.TimeoutException:
            raise TimeoutError from None
        except httpx.HTTPError as error:
            raise UnavailableError(f"cannot reach the service: {error}") from None

    def _build_status_error(self, response: httpx.Response, context: str = "") -> UnavailableError:
        message = f"HTTP {response.status_code}{context}"
        if retry_time := parse_retry_after(response.headers.get("retry-after", ""), get_utc_now()):
            self._retry_time = max(self._retry_time, retry_time)
            return RetryAfterError(message, retry_time)
        return UnavailableError(message)

    def _fetch_remaining_pages(self, page: _Page, item_list: ItemList, deadline: float) -> Paginator:
        """Return the items of `page` and of all the pages after it. `deadline` is a `time.monotonic()` value."""
        paginator, remaining_bytes = Paginator(page.response.url), MAX_BODY_BYTES
        while url := paginator.add_page(PageMetadata(page.response, item_list.envelopes), item_list.items or []):
            if time.monotonic() > deadline:
                raise TimeoutError
            remaining_bytes -= len(page.body)
            page, context = self._fetch_page(url, remaining_bytes), f" for page {paginator.page_count + 1}"
            if page.response.status_code not in self._verifier.status:
                raise self._build_status_error(page.response, context)
            item_list = ItemList(None, [])
            with suppress(ValueError):
                item_list = self._json_path.find_item_list(json.loads(page.body))
            if item_list.items is None:
                raise UnavailableError(f"the response{context} has no list of items")
        return paginator

    def _validate_single_value(self, metadata: PageMetadata, document: Any, observation: Observation) -> None:
        """Raise UnavailableError if a response that was evaluated as one value is a page of a list."""
        if self._verifier.json_path and not observation.match_count and metadata.get_has_more():
            raise UnavailableError(f"the response has a next page, and no list at {self._verifier.json_path}")
        if self._verifier.json_path or self._verifier.kind == "progress":
            return
        if isinstance(document, dict) and "id" not in document:
            lists = [value for value in document.values() if isinstance(value, list)]
            has_more = metadata.get_has_more()
            is_list_response = len(document) == 1 or has_more is not None or 0 in metadata.get_item_totals()
            if lists and is_list_response and (has_more or not any(lists)):
                raise UnavailableError("the response is a page of a list: set json_path to the list")

    def _evaluate_document(self, status: int, document: Any, expected: object) -> Observation:
        json_path, count_path = self._verifier.json_path, self._verifier.count_path
        if not json_path and not count_path and (status >= 300 or isinstance(document, dict)):
            return Observation(1, f"HTTP {status}", hash_state(document))
        value = self._json_path.find_value(document)
        items = value if isinstance(value, list) else [value]
        match_count = sum(_is_present(item) if expected is None else _is_equal(item, expected) for item in items)
        detail = f"HTTP {status}, {json_path or 'the response'} is {self._describe_value(value)}"
        if self._count_path and (match_count or not json_path):
            match_count = self._count_path.find_value(document)
            if type(match_count) is not int or match_count < 0:
                raise UnavailableError(f"HTTP {status}, but count_path ({count_path}) is not a non-negative integer")
            detail += f", {count_path} is {match_count}"
        return Observation(match_count, detail, hash_state(json.dumps([value, match_count], sort_keys=True)))

    def _describe_value(self, value: Any) -> str:
        """Return a scalar as JSON. A list or an object is only summarized, so that its records are not stored."""
        if value and isinstance(value, list | dict):
            return "an object" if isinstance(value, dict) else f"a list of {len(value):,}"
        return self._masker.mask_secrets(json.dumps(value, ensure_ascii=False))[:_MAX_QUOTED_VALUE_LENGTH]

    def _mask_log_record(self, record: logging.LogRecord) -> bool:
        record.msg, record.args = self._masker.mask_secrets(record.getMessage()), None
        return True


def _is_present(value: Any) -> bool:
    return value not in (None, False, "", [], {})


def _is_equal(actual: Any, expected: object) -> bool:
    """Compare as text, or numerically unless both are strings: 12.5 equals "12.50", but "007" does not equal "7"."""
    actual_text, expected_text = (
        value if isinstance(value, str) else json.dumps(value) for value in (actual, expected)
    )
    if actual_text == expected_text or (isinstance(actual, str) and isinstance(expected, str)):
        return actual_text == expected_text
    try:
        return Decimal(actual_text) == Decimal(expected_text)
    except InvalidOperation:
        return False
