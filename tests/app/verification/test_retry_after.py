"""An HTTP verifier obeys `Retry-After` across targets and passes."""

import time
from contextlib import closing
from email.utils import formatdate

import pytest

from tests.app.verification.helpers import build_refund, verify_store
from tests.support.harness import Harness
from tests.support.target_systems import HttpLedger, build_verifier_toml


@pytest.fixture(scope="module")
def workspace(module_store):
    module_store.send_records(*(build_refund("t", str(index), start=index) for index in range(30)))
    return module_store.workspace


@pytest.fixture
def service():
    with closing(HttpLedger()) as service:
        service.add_refunds(*map(str, range(30)))
        yield service


def build_store(workspace, service, name):
    return Harness(workspace, build_verifier_toml(**service.settings, name=name, concurrency=1))


@pytest.mark.parametrize(("status", "form"), [(429, "seconds"), (503, "date")])
def test_verify_after_long_retry_after_sends_no_request_in_any_pass(workspace, service, status, form):
    header = "120" if form == "seconds" else formatdate(time.time() + 120, usegmt=True)
    service.responses["/refunds/0"] = (status, {}, ("Retry-After", header))
    store = build_store(workspace, service, form)
    assert verify_store(store) == verify_store(store, recheck=True) == [{"unavailable": 30}]
    assert len(service.requests) == 1


def test_verify_after_short_retry_after_waits_and_continues(workspace, service):
    request_times = []
    service.responses["/refunds/0"] = lambda: request_times.append(time.time()) or (429, {}, ("Retry-After", "1"))
    service.responses["/refunds/1"] = lambda: request_times.append(time.time()) or (404, {})
    assert verify_store(build_store(workspace, service, "short")) == [{"unavailable": 1, "failed": 1, "verified": 28}]
    assert request_times[1] - request_times[0] >= 1


def test_verify_with_invalid_retry_after_checks_the_other_targets(workspace, service):
    for index, header in enumerate(("soon", "-5", "", "Wed, 21 Oct 2015 07:28:00 GMT")):
        service.responses[f"/refunds/{index}"] = (429, {}, ("Retry-After", header))
    assert verify_store(build_store(workspace, service, "invalid")) == [{"unavailable": 4, "verified": 26}]
