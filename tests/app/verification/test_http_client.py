"""The `http` verifier."""

import logging
import time
from contextlib import closing
from urllib.parse import unquote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.target_systems import HttpLedger, observe_once, open_observer


@pytest.fixture(scope="module")
def service():
    with closing(HttpLedger()) as service:
        yield service


PAID = {"status": "paid", "amount": "12.50"}


@pytest.mark.parametrize(
    ("response", "overrides", "match_count"),
    [
        ((200, b"fine"), {}, 1),
        ((200, PAID), {}, 1),
        ((200, []), {}, 0),
        ((200, [PAID, PAID]), {}, 2),
        ((404, {}), {}, 0),
        ((404, {}), {"absent_status": []}, None),
        ((404, {}), {"status": 404, "absent_status": 200}, 1),
        ((200, {}), {}, 1),
        ((200, False), {}, 0),
        *(((status, PAID), {}, None) for status in (202, 204, 400, 401, 403, 429, 500, 503)),
        ((302, b"", ("Location", "/refunds/A")), {}, None),
        ((200, b"<html>Sign in</html>"), {"json_path": "status"}, None),
        ((200, {"error": "try later"}), {"json_path": "status", "equals": "paid"}, None),
        ((200, PAID), {"json_path": "$.status", "equals": "paid"}, 1),
        ((200, PAID), {"json_path": "status", "equals": "void"}, 0),
        ((200, PAID), {"json_path": "amount", "equals": 12.5}, 1),
        ((200, {"amount": 12.5}), {"json_path": "amount", "equals": "{amount}"}, 1),
        ((200, {"id": "007"}), {"json_path": "id", "equals": "7"}, 0),
        ((200, {"done": 1}), {"json_path": "done", "equals": True}, 0),
        ((200, {"done": False}), {"json_path": "done"}, 0),
        ((200, {"refund": None}), {"json_path": "refund.status", "equals": "paid"}, 0),
        ((200, {"all": []}), {"json_path": "all[0].status", "equals": "paid"}, 0),
        ((200, {"all": [PAID, {"status": "void"}, PAID]}), {"json_path": "all[*].status", "equals": "paid"}, 2),
        ((200, {"a.b": [[], [1]]}), {"json_path": "['a.b'][-1]"}, 1),
        ((200, {"total": 2}), {"count_path": "total"}, 2),
        ((200, {"total": 0}), {"count_path": "total"}, 0),
        ((200, {"total": "many"}), {"count_path": "total"}, None),
    ],
)
def test_http_verifier_maps_response_to_match_count(service, response, overrides, match_count):
    service.responses["/case"] = response
    assert (
        observe_once(arguments={"amount": "12.50"}, type="http", url=f"{service.url}/case", **overrides).match_count
        == match_count
    )


def test_http_verifier_encodes_any_value_as_one_path_segment(service):
    with open_observer(**service.settings) as observe:

        @settings(max_examples=60)
        @given(st.lists(st.sampled_from([*"./\\?#@:%& é\n", "..", "%2e", "${HOME}", "{order_id}"])).map("".join))
        def check_order(order):
            service.requests.clear()
            if observe(order_id=order).match_count is not None:
                assert [unquote(segment) for segment in service.requests[0][0].split("/")] == ["", "refunds", order]
            else:
                assert not service.requests

        check_order()


def test_http_verifier_sends_secrets_and_masks_them_in_detail_and_log(service, monkeypatch, caplog):
    monkeypatch.setenv("API_KEY", "hunter2-secret")
    service.responses["/echo?key=hunter2-secret"] = (200, {"status": "bad key hunter2-secret"})
    with caplog.at_level(logging.INFO, "httpx"):
        observation = observe_once(
            type="http",
            url=service.url + "/echo?key=${API_KEY}",
            headers={"Authorization": "Bearer ${API_KEY}"},
            json_path="status",
            equals="paid",
        )
    assert service.requests[-1][1]["Authorization"] == "Bearer hunter2-secret"
    assert observation.detail == 'HTTP 200, status is "bad key ***"'
    assert "/echo?key=***" in caplog.text


def test_http_verifier_with_slow_service_times_out(service):
    service.responses["/slow"] = lambda: time.sleep(2) or (200, {})
    assert observe_once(type="http", url=f"{service.url}/slow", timeout="100ms").detail == "timed out after 0.1s"
