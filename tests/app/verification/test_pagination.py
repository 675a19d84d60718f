"""The `http` verifier reads every page of a response, or gives no verdict."""

from contextlib import closing

import pytest

from tests.support.target_systems import HttpLedger, observe_once

MATCH, OTHER = {"id": "re_2", "order": "A"}, {"id": "re_1", "order": "B"}
FIRST_PAGE = "/list?shop=1"


@pytest.fixture(scope="module")
def service():
    with closing(HttpLedger()) as service:
        yield service


def observe_pages(service, responses, url=FIRST_PAGE, **settings):
    service.responses = responses
    service.requests.clear()
    settings = {"json_path": "data[*].order", "equals": "A"} | settings
    return observe_once(type="http", url=service.url + url, **settings)


@pytest.mark.parametrize(
    ("fields", "headers", "next_path"),
    [
        ({}, [("Link", '</p0>; rel="prev", </p2>; rel="next last"')], "/p2"),
        ({}, [("X-Next-Page", "2")], "/list?shop=1&page=2"),
        ({"next": "/p2"}, [], "/p2"),
        ({"next": "?cursor=x"}, [], "/list?cursor=x"),
        ({"@odata.nextLink": "/p2"}, [], "/p2"),
        ({"links": {"next": "/p2"}}, [], "/p2"),
        ({"_links": {"next": {"href": "/p2"}}}, [], "/p2"),
        ({"links": [{"rel": "next", "href": "/p2"}]}, [], "/p2"),
        ({"has_more": True, "next_cursor": "a&b"}, [], "/list?shop=1&cursor=a%26b"),
        ({"response_metadata": {"next_cursor": "x"}}, [], "/list?shop=1&cursor=x"),
        ({"nextPageToken": "x"}, [], "/list?shop=1&pageToken=x"),
        ({"NextToken": "x"}, [], "/list?shop=1&NextToken=x"),
        ({"object": "list", "has_more": True}, [], "/list?shop=1&starting_after=re_1"),
        ({"meta": {"pagination": {"page": 1, "total_pages": 2}}}, [], "/list?shop=1&page=2"),
        ({"total": 2, "offset": 0}, [], "/list?shop=1&offset=1"),
    ],
)
def test_http_verifier_with_match_on_second_page_finds_it(service, fields, headers, next_path):
    responses = {FIRST_PAGE: (200, {"data": [OTHER]} | fields, *headers), next_path: (200, {"data": [MATCH]})}
    assert observe_pages(service, responses).match_count == 1


def test_http_verifier_with_top_level_arrays_counts_matches_on_all_pages(service):
    link = ("Link", f'<{service.url}/p2>; rel="next"')
    responses = {FIRST_PAGE: (200, [MATCH], link), "/p2": (200, [OTHER, MATCH | {"id": "re_3"}])}
    assert observe_pages(service, responses, json_path="[*].order").match_count == 2
    assert observe_pages(service, responses, json_path=None, equals=None).match_count == 3


@pytest.mark.parametrize("items", [[OTHER], [MATCH]])
@pytest.mark.parametrize(
    ("fields", "headers"),
    [
        ({"has_more": True}, []),
        ({"pageInfo": {"hasNextPage": True}}, []),
        ({"last": False}, []),
        ({"total": 2}, []),
        ({"count": 2, "next": None}, []),
        ({}, [("X-Total-Count", "2")]),
        ({}, [("Content-Range", "0-0/2")]),
        ({"next": FIRST_PAGE}, []),
        ({"next": "/not-found"}, []),
        ({"next": "/not-json"}, []),
        ({"next": "/error"}, []),
    ],
)
def test_http_verifier_without_access_to_the_last_page_is_unavailable(service, items, fields, headers):
    responses = {
        FIRST_PAGE: (200, {"data": items} | fields, *headers),
        "/not-json": (200, b"<html>"),
        "/error": (200, {"error": "expired cursor"}),
    }
    assert observe_pages(service, responses).match_count is None


@pytest.mark.parametrize("second_page", [{"data": [MATCH], "next_cursor": "x"}, {"data": [MATCH, OTHER]}])
def test_http_verifier_with_ignored_cursor_or_shifted_list_does_not_count_an_item_twice(service, second_page):
    first_page = {"data": [MATCH], "next_cursor": "x"}
    observation = observe_pages(service, {FIRST_PAGE: (200, first_page), f"{FIRST_PAGE}&cursor=x": (200, second_page)})
    assert (observation.match_count, observation.detail) == (None, "page 2 of the response repeats page 1")


def test_http_verifier_with_next_page_at_another_origin_does_not_request_it(service):
    with closing(HttpLedger()) as other_service:
        responses = {FIRST_PAGE: (200, {"data": [OTHER], "next": f"{other_service.url}/p2"})}
        assert (observe_pages(service, responses).match_count, other_service.requests) == (None, [])


def test_http_verifier_with_endless_pages_stops_at_the_limit(service):
    responses = {f"/p{index}": (200, {"data": [], "next": f"/p{index + 1}"}) for index in range(200)}
    assert (observe_pages(service, responses, "/p0", timeout="1m").match_count, len(service.requests)) == (None, 100)


def test_http_verifier_with_full_page_and_no_pagination_fields_is_never_absent(service):
    url = "/list?limit=1"
    match_counts = [
        observe_pages(service, {url: (200, {"data": items})}, url).match_count for items in ([OTHER], [MATCH], [])
    ]
    assert match_counts == [None, 1, 0]


@pytest.mark.parametrize("body", [{"data": []}, {"data": [], "has_more": False}, {"data": [], "total": 0}])
def test_http_verifier_with_empty_list_and_no_json_path_is_not_verified(service, body):
    assert observe_pages(service, {FIRST_PAGE: (200, body)}, json_path=None, equals=None).match_count is None


@pytest.mark.parametrize(
    ("fields", "settings", "match_count"),
    [
        ({"has_more": False, "next_cursor": "x"}, {}, 0),
        ({"next": None, "nextPageToken": "", "total": 1}, {}, 0),
        ({"id": "order-1", "total": 4599}, {}, 0),
        ({"total": 4599}, {"paginated": False}, 0),
        ({"has_more": True}, {"json_path": "data[0].order"}, 0),
        ({"has_more": True, "total": 7}, {"equals": "B", "count_path": "total"}, 7),
    ],
)
def test_http_verifier_with_conclusive_first_page_sends_one_request(service, fields, settings, match_count):
    observation = observe_pages(service, {FIRST_PAGE: (200, {"data": [OTHER]} | fields)}, **settings)
    assert (observation.match_count, len(service.requests)) == (match_count, 1)
