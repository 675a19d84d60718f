"""The pages in Debian's Chromium."""

import shutil

import pytest

from outcomegate.app.web.sessions import build_sign_in_link
from tests.support.otlp import Span, build_agent_span
from tests.support.shop import TIMED_OUT_TRIAL_ID, create_ledger, insert_issued_report, populate_shop, run_shop_server

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[only_loopback])


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def shop(tmp_path):
    with run_shop_server(tmp_path) as server_and_store:
        yield server_and_store


@pytest.fixture
def page(browser, shop):
    """A signed-in page. A script error, or a violation of the content security policy, fails the test."""
    page, errors = browser.new_page(), []
    page.on("pageerror", errors.append)
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.goto(build_sign_in_link(shop[0]))
    yield page
    page.close()
    assert not errors


def focus_by_tabbing(page, text):
    for _ in range(150):
        page.keyboard.press("Tab")
        if page.evaluate("(document.activeElement.labels?.[0] ?? document.activeElement).innerText.trim()") == text:
            return
    pytest.fail(f"the keyboard does not reach {text!r}")


def test_resolving_effect_from_failed_gate_makes_it_pass(page, shop, expect):
    expect(page.get_by_role("status")).to_contain_text("Waiting for the first span")
    shop[1].send_records(Span("health check"))
    expect(page.get_by_role("status")).to_contain_text("1 span")
    populate_shop(shop[1])
    expect(page.get_by_role("heading", level=1)).to_have_text("Do not ship v2")

    page.get_by_role("link", name=TIMED_OUT_TRIAL_ID).first.click()
    refund = page.locator("details.failing")
    expect(refund).to_contain_text("execute_tool issue_refund")
    expect(refund.get_by_text('"amount_cents": 4599')).to_be_visible()

    refund.get_by_text("Resolve", exact=True).click()
    refund.get_by_label("It happened").check()
    refund.get_by_label("Your name").fill("on call")
    refund.get_by_label("Why").fill("the bank's statement shows it")
    refund.get_by_role("button", name="Record as evidence").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Verified")
    expect(page.get_by_text("on call: the bank's statement shows it")).to_be_visible()

    page.get_by_role("link", name="See the gate").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("Ready to ship")


def test_pages_are_operable_by_keyboard(page, shop, tmp_path, expect):
    populate_shop(shop[1])
    page.reload()
    focus_by_tabbing(page, TIMED_OUT_TRIAL_ID)
    page.keyboard.press("Enter")
    expect(page.locator("details.failing")).to_be_visible()
    page.locator("summary.span-row").first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.get_by_text("My order arrived broken.")).to_be_visible()

    focus_by_tabbing(page, "Check again")
    create_ledger(tmp_path, "v2-7")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("Verified")

    focus_by_tabbing(page, "SQL")
    page.keyboard.press("Enter")
    page.wait_for_url("**/sql")
    focus_by_tabbing(page, "One read-only statement, in DuckDB's SQL")
    page.keyboard.type("select count(*) as trials from trials")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("cell")).to_have_text("60")
    focus_by_tabbing(page, "Download CSV")
    with page.expect_download() as download:
        page.keyboard.press("Enter")
    assert download.value.path().read_text().split() == ["trials", "60"]


def test_pages_fit_phone_width_and_escape_markup(page, shop, expect):
    markup = "<img src=x onerror=alert(1)>" + "long" * 50
    populate_shop(shop[1])
    attributes = {
        "outcomegate.trial.id": "markup",
        "outcomegate.variant": markup,
        "outcomegate.task.id": markup,
        markup: markup,
    }
    shop[1].send_records(build_agent_span("markup", attributes), Span("markup", markup, parent="root", start=1))
    shop[1].add_evidence({"trial_id": markup, "status": "failed", "detail": markup})
    report_id = insert_issued_report(shop[1])
    page.set_viewport_size({"width": 400, "height": 800})
    paths = ["/", "/trials", "/effects", "/unmatched", "/compare", "/reports", f"/report?id={report_id}"]
    for path in [*paths, "/sql?q=from spans", f"/trial?id={TIMED_OUT_TRIAL_ID}", "/trial?id=markup"]:
        page.goto(shop[0].server_info.url + path)
        assert page.evaluate("document.documentElement.scrollWidth") <= 400, path
    page.locator("summary.span-row").first.click()
    expect(page.locator(".attributes dt", has_text=markup)).to_be_visible()
    assert page.locator("main img").count() == 0
