"""Detects the last page of an HTTP response, and the URL of the next page, from common API conventions."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import httpx

from outcomegate.app.verification.clients.binding import UnavailableError

MAX_PAGES = 100

# Field names are compared in lower case, without punctuation and without the prefix `x-` of a header.
_METADATA_OBJECTS = re.compile(r"(response)?meta(data)?|paging|pagination|pages?|(page|result)info|links|cursors?")
_NEXT_URL = re.compile(r"(odata)?next(page|records)?(url|uri|link|href)?")
_NEXT_TOKEN = re.compile(r"next(page)?(cursor|token|offset|marker)?|continuation(token)?")
_HAS_MORE = re.compile(r"has(more|next)(pages?|results|items)?|more(results|itemsavailable)?|(is)?truncated")
_IS_LAST = re.compile(r"(is)?last(page)?")
_ITEM_TOTAL = re.compile(r"total(count|items|results|size|elements|entries|records|hits)|odatacount|resultcount")
_AMBIGUOUS_TOTAL = re.compile(r"total|count")
_PAGE_TOTAL = re.compile(r"(total|num)?pages|pagecount|lastpage")
_PAGE_SIZE = re.compile(r"limit|perpage|pagesize|maxresults")
_TOKEN_PARAMETERS = {
    "next": "cursor",
    "next_cursor": "cursor",
    "nextCursor": "cursor",
    "next_page": "page",
    "nextPage": "page",
    "x-next-page": "page",
    "next_page_token": "page_token",
    "nextPageToken": "pageToken",
    "next_offset": "offset",
    "nextOffset": "offset",
}
"""The query parameter for the value of each field. Any other field's parameter has the field's name."""


class PageMetadata:
    """The pagination fields of one response: its headers, and the JSON objects around its list of items."""

    def __init__(self, response: httpx.Response, envelopes: Sequence[dict[str, Any]]) -> None:
        self.url = response.url
        self._links = response.links.values()
        self._fields = [
            (name, int(value) if re.fullmatch("[0-9]{1,18}", value) else value)
            for name, value in response.headers.items()
            if name.startswith("x-")
        ]
        if item_range := re.search(r"/([0-9]{1,18})$", response.headers.get("content-range", "")):
            self._fields.append(("total_count", int(item_range[1])))
        for envelope in reversed(envelopes):
            self._fields += _flatten_metadata(envelope)

    def find_values(self, name_pattern: str | re.Pattern[str], value_type: type) -> list[Any]:
        """Return the values of exactly `value_type` whose normalized field name matches `name_pattern`."""
        return [value for _, value in self._find_fields(name_pattern) if type(value) is value_type]

    def get_item_totals(self) -> list[int]:
        """Return the values of the fields that give the number of items on all pages."""
        return self.find_values(_ITEM_TOTAL, int) + self.find_values(_AMBIGUOUS_TOTAL, int)

    def get_has_more(self) -> bool | None:
        """Return whether another page follows, or None if the response has no such field. Ignores totals."""
        if self._find_link():
            return True
        flags = self.find_values(_HAS_MORE, bool) + [not is_last for is_last in self.find_values(_IS_LAST, bool)]
        if flags:
            return any(flags)
        values = [value for pattern in (_NEXT_URL, _NEXT_TOKEN) for _, value in self._find_fields(pattern)]
        return any(values) if values else None

    def find_next_url(self) -> httpx.URL | None:
        """Return the URL that a link or a token in the response gives for the next page, or None."""
        references = [self._find_link() or "", *filter(_is_url, self.find_values(_NEXT_URL, str))]
        if reference := next(filter(None, references), None):
            return self.url.join(reference)
        for name, token in self._find_fields(_NEXT_TOKEN):
            if token and type(token) in (str, int):
                parameter = "page" if name == "next" and isinstance(token, int) else _TOKEN_PARAMETERS.get(name, name)
                return self.url.copy_set_param(parameter, token)
        return None

    def _find_link(self) -> str | None:
        return next((link["url"] for link in self._links if "next" in link.get("rel", "").lower().split()), None)

    def _find_fields(self, name_pattern: str | re.Pattern[str]) -> list[tuple[str, Any]]:
        return [(name, value) for name, value in self._fields if re.fullmatch(name_pattern, _normalize_name(name))]


class Paginator:
    """Collects the items of consecutive pages."""

    def __init__(self, first_url: httpx.URL) -> None:
        self.items: list[Any] = []
        self.page_count = 0
        self.may_be_truncated = False
        """Whether the last page was full, and no field indicated whether another page follows."""
        self._first_url = first_url
        self._previous_items: list[Any] = []
        self._item_total = self._page_total = 0

    def add_page(self, metadata: PageMetadata, items: list[Any]) -> httpx.URL | None:
        """Return the URL of the next page, or None after the last. Raises UnavailableError if there is no safe URL."""
        if items and (
            items == self._previous_items or _get_identified_items(items) & _get_identified_items(self._previous_items)
        ):
            raise UnavailableError(f"page {self.page_count + 1} of the response repeats page {self.page_count}")
        self.items += items
        self.page_count += 1
        self._previous_items = items
        page_totals = metadata.find_values(_PAGE_TOTAL, int)
        self._item_total = max([self._item_total, *metadata.get_item_totals()])
        self._page_total = max([self._page_total, *page_totals])
        has_more = metadata.get_has_more()
        if not has_more and len(self.items) >= self._item_total and self.page_count >= self._page_total:
            is_bounded = has_more is False or self._item_total or page_totals
            self.may_be_truncated = not is_bounded and _is_full_page(metadata, len(items))
            return None
        if self.page_count >= MAX_PAGES:
            raise UnavailableError(f"the response exceeds the limit of {MAX_PAGES} pages")
        url = metadata.find_next_url() or _derive_next_url(metadata, items)
        if url is None:
            raise UnavailableError(f"page {self.page_count} of the response is not the last, and has no next-page link")
        if (url.scheme, url.host, url.port) != (self._first_url.scheme, self._first_url.host, self._first_url.port):
            raise UnavailableError(f"page {self.page_count + 1} of the response is at another origin")
        if url == metadata.url:
            raise UnavailableError(f"page {self.page_count} of the response links to itself as the next page")
        return url.copy_with(userinfo=self._first_url.userinfo)


def _derive_next_url(metadata: PageMetadata, items: list[Any]) -> httpx.URL | None:
    """Return the next page's URL from this page's position. A service that ignores the parameter repeats the page."""
    if not items:
        return None
    if pages := metadata.find_values("(current)?page", int):
        return metadata.url.copy_set_param("page", pages[0] + 1)
    if offsets := metadata.find_values("offset", int):
        return metadata.url.copy_set_param("offset", offsets[0] + len(items))
    if "list" in metadata.find_values("object", str) and isinstance(items[-1], dict) and "id" in items[-1]:
        return metadata.url.copy_set_param("starting_after", str(items[-1]["id"]))
    return None


def _get_identified_items(items: list[Any]) -> set[str]:
    """Return the items that have an `id`, as text. One is on two pages if the list shifted between the requests."""
    return {repr(item) for item in items if isinstance(item, dict) and "id" in item}


def _is_full_page(metadata: PageMetadata, item_count: int) -> bool:
    requested = [value for name, value in metadata.url.params.items() if _PAGE_SIZE.fullmatch(_normalize_name(name))]
    return str(item_count) in requested or item_count in filter(None, metadata.find_values(_PAGE_SIZE, int))


def _flatten_metadata(envelope: dict[str, Any], depth: int = 2) -> Iterator[tuple[str, Any]]:
    """Yield the fields of `envelope` and of the metadata objects in it. A link object gives its URL."""
    is_resource = "id" in envelope or "currency" in envelope
    for name, value in envelope.items():
        normalized_name = _normalize_name(name)
        if is_resource and _AMBIGUOUS_TOTAL.fullmatch(normalized_name):
            continue  # The `total` of an order is an amount of money.
        if isinstance(value, dict) and _NEXT_URL.fullmatch(normalized_name):
            yield name, next((value[key] for key in ("href", "url", "uri", "link") if key in value), value)
        elif isinstance(value, dict) and depth and _METADATA_OBJECTS.fullmatch(normalized_name):
            yield from _flatten_metadata(value, depth - 1)
        elif isinstance(value, list) and normalized_name == "links":
            yield from (
                ("next", link.get("href")) for link in value if isinstance(link, dict) and link.get("rel") == "next"
            )
        else:
            yield name, value


def _normalize_name(name: str) -> str:
    return re.sub(r"^x-|[^a-z]", "", name.lower())


def _is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://", "/", "?")) or "?" in text
