"""The web pages, over HTTP."""

import csv
import html
import re
from html.parser import HTMLParser
from urllib.parse import urlsplit

import httpx
import pytest

from outcomegate.app.runtime.access import Caller
from outcomegate.app.server.components.registry import build_banner_lines, build_routes
from outcomegate.app.web import overview, sessions
from tests.support.otlp import Log, build_agent_span, build_chat_span, build_tool_span, derive_span_id
from tests.support.shop import TIMED_OUT_TRIAL_ID, insert_issued_report, populate_shop, run_shop_server

MARKUP = "<x-evil a='1'>\"><x-evil>&amp;"
PAGES = ("trials", "trial", "span", "effects", "unmatched", "compare", "reports", "report", "sql")
MARKUP_START = 10 * 86400
WINDOW = {"until": "2026-06-05"}
"""Excludes the trials that contain markup."""


class Document(HTMLParser):
    def __init__(self, response):
        super().__init__()
        assert response.status_code == 200, response.text
        self.tags, self.text = [], ""
        self.feed(response.text)
        self.text = " ".join(self.text.split())
        self.links = [attributes["href"] for tag, attributes in self.tags if tag == "a"]
        self.fields = {
            attributes["name"]: attributes.get("value") for _, attributes in self.tags if "name" in attributes
        }

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data + " "


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with run_shop_server(tmp_path_factory.mktemp("shop")) as (context, store):
        with create_client(context, context.access.admin_token) as client:
            context.workspace.analyzer.refresh_cache(context.policy.to_analysis_policy())
            welcome = Document(client.get("/")).text
        populate_shop(store)
        _add_markup(store)
        _add_trials_without_spans(store)
        insert_issued_report(store, MARKUP, MARKUP)
        yield context, store, welcome


def _add_markup(store):
    options = {
        "resource": {"service.name": MARKUP, "deployment.environment.name": MARKUP},
        "start": MARKUP_START,
        "scope": MARKUP,
    }
    for name in (MARKUP, f"{MARKUP} 2"):
        ids = dict.fromkeys(("outcomegate.trial.id", "outcomegate.variant"), name) | {"outcomegate.task.id": MARKUP}
        attributes = {MARKUP: MARKUP, "llm.input_messages.0.message.role": MARKUP, "gen_ai.tool.call.result": MARKUP}
        store.send_records(
            build_agent_span(name, ids, **options),
            build_chat_span(name, model=MARKUP, **options),
            build_tool_span(
                name,
                MARKUP,
                {MARKUP: MARKUP},
                MARKUP,
                attributes,
                id="x",
                error=MARKUP,
                events=[(MARKUP, attributes)],
                **options,
            ),
            Log(MARKUP, attributes, trace=name, span="x", body=MARKUP, time=MARKUP_START),
        )
    record = {"trial_id": MARKUP, "verifier": MARKUP, "verifier_version": MARKUP, "detail": MARKUP}
    store.add_evidence(
        record | {"status": "failed"},
        record | {"kind": "effect", "tool_call_id": MARKUP, "status": "unavailable"},
        record | {"kind": "cost", "item": MARKUP, "amount_usd": 1},
        record | {"kind": "progress", "window": MARKUP, "status": "stalled"},
        record | {"trial_id": f"no {MARKUP}", "status": "failed", "observed_at": "2026-06-11"},
    )


def _add_trials_without_spans(store):
    options = {"scope": "com.anthropic.claude_code.events", "time": MARKUP_START}
    usage = {"session.id": "logs only", "model": "example-model", "input_tokens": 500, "output_tokens": 50}
    call = {"session.id": "logs only", "tool_name": "Bash", "success": "true", "duration_ms": 40}
    store.send_records(
        Log("claude_code.api_request", usage, **options), Log("claude_code.tool_result", call, **options)
    )
    store.add_evidence({"trial_id": "evidence only", "variant": "v0", "status": "pass"})


def create_client(context, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return httpx.Client(base_url=context.server_info.url, headers=headers, trust_env=False, verify=False, timeout=60)


@pytest.fixture(scope="module")
def client(shop):
    with create_client(shop[0], shop[0].access.admin_token) as client:
        yield client


@pytest.fixture
def signed_in_client(shop):
    link = next(line.strip() for line in build_banner_lines(shop[0]) if "/sign-in" in line)
    with create_client(shop[0]) as client:
        assert client.get(link).headers["location"] == "/"
        yield client


def fetch_trial_ids(client, path="/trials", **parameters):
    text = client.get(path, params=parameters or None).text
    return [html.unescape(name) for name in re.findall(r'<th scope="row"><a href="[^"]*">([^<]*)', text)]


def test_overview_of_empty_store_shows_exporter_settings(shop):
    assert f"OTEL_EXPORTER_OTLP_ENDPOINT={shop[0].server_info.url}" in shop[2]
    assert "Waiting for the first span" in shop[2]


def test_every_page_and_form_requires_token(shop):
    routes = [route for route in build_routes(shop[0]) if route.name == "page"]
    protected_routes = [route for route in routes if not route.path.startswith(("/static/", "/sign-"))]
    assert len(protected_routes) >= 14
    for token in (None, "wrong"):
        with create_client(shop[0], token) as client:
            for route in protected_routes:
                response = client.request(min(route.methods), route.path)
                assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), route.path


def test_session_authorizes_only_pages_until_sign_out(shop, signed_in_client):
    [cookie] = signed_in_client.cookies.values()
    assert signed_in_client.get("/api/gate").status_code == 401
    assert signed_in_client.get("/api/gate", headers={"Authorization": f"Bearer {cookie}"}).status_code == 401
    saved_cookies = dict(signed_in_client.cookies)
    signed_in_client.post("/sign-out", data={"key": Document(signed_in_client.get("/sql")).fields["key"]})
    signed_in_client.cookies.update(saved_cookies)
    assert signed_in_client.get("/sql").status_code == 401


def test_expired_or_altered_link_does_not_sign_in(shop, monkeypatch):
    altered = sessions.build_sign_in_link(shop[0]).replace("key=", "key=9")
    monkeypatch.setattr(sessions, "LINK_LIFETIME_SECONDS", -5)
    with create_client(shop[0]) as client:
        for link in (sessions.build_sign_in_link(shop[0]), altered, "/sign-in?key=é"):
            assert (client.get(link).status_code, dict(client.cookies)) == (401, {})


@pytest.mark.parametrize(
    "return_path", ["//other.invalid", "/\\other.invalid", "https://other.invalid", "/\t/other.invalid"]
)
def test_sign_in_redirects_only_to_same_origin(shop, return_path):
    with create_client(shop[0]) as client:
        response = client.post("/sign-in", data={"token": shop[0].access.admin_token, "back": return_path})
    assert re.fullmatch(r"/[\w%][\w%./]*", response.headers["location"])
    assert re.search("HttpOnly.*SameSite=lax", response.headers["set-cookie"])


def test_read_scope_has_no_forms_and_cannot_post(shop):
    with create_client(shop[0], shop[0].access.issue_token(Caller("viewer", ["read"]))) as client:
        assert "effect" not in Document(client.get("/effects")).fields
        assert client.post("/effects/resolve").status_code == 403
    with create_client(shop[0], shop[0].access.issue_token(Caller("agent", ["ingest"]))) as client:
        assert client.get("/").status_code == 403


def test_every_page_escapes_markup(client):
    """Follows one link of each shape, starting from the trials that contain markup."""
    pending = [httpx.URL(path, params={"service": MARKUP}) for path in ("/", "/compare", "/unmatched")]
    pending += [httpx.URL("/sql", params={"q": f'select name as "<x-evil>" from spans -- </textarea>{MARKUP}'})]
    pending += [httpx.URL("/trials", params=dict.fromkeys(("q", "task", "variant", "model"), MARKUP))]
    visited_paths = set()
    while pending:
        url = urlsplit(str(pending.pop(0)))
        if url.path in visited_paths or not url.path:
            continue
        visited_paths.add(url.path)
        response = client.get(url.geturl())
        page = Document(response)
        assert "default-src 'none'" in response.headers["content-security-policy"]
        assert "unsafe" not in response.headers["content-security-policy"]
        assert MARKUP in page.text, url
        for tag, attributes in page.tags:
            assert tag not in ("x-evil", "style")
            assert not [name for name in attributes if name == "style" or name.startswith("on")]
            assert all(attributes.get(name, "/")[0] in "/#" for name in ("href", "src", "action"))
        pending += page.links
    assert visited_paths == {f"/{name}" for name in ("", *PAGES)}
    for error_response in (client.get("/trial", params={"id": MARKUP * 2}), client.get("/sql", params={"q": MARKUP})):
        assert (error_response.status_code in (400, 404), "<x-evil" in error_response.text) == (True, False)


def test_overview_counts_link_to_that_many_trials(client):
    page = client.get("/", params=WINDOW | {"variant": "v2"}).text
    counts = re.findall(r'<a href="(/trials\?[^"]*)">(\d+) (\w+)</a>', page)
    card_counts, chart_counts = ["30 trials", "30 verified", "1 unknown"], ["30 verified"]
    assert [f"{number} {noun}" for _, number, noun in counts] == card_counts + chart_counts
    for link, number, _ in counts:
        assert len(fetch_trial_ids(client, html.unescape(link))) == int(number)
    assert "Do not ship v2" in page


def test_overview_has_cards_for_worst_variants_and_links_for_others(client, monkeypatch):
    monkeypatch.setattr(overview, "MAX_CARDS", 1)
    page = Document(client.get("/", params=WINDOW))
    assert "29 of 30 verified" in page.text
    assert "1 more variant pass v1" in page.text


def test_trial_list_filters_searches_sorts_and_paginates(client):
    assert fetch_trial_ids(client, check="min_effect_integrity", variant="v2") == [TIMED_OUT_TRIAL_ID]
    assert fetch_trial_ids(client, only="false_success") == [MARKUP]
    assert fetch_trial_ids(client, q="V1/TASK 2", sort="-quality") == [f"v1/task {n}" for n in (*range(29, 19, -1), 2)]
    assert fetch_trial_ids(client, task="task 3", outcome="verified", model="example-model", sort="-cost") == [
        "v2/task 3",
        "v1/task 3",
    ]
    first, second = (fetch_trial_ids(client, sort="started", page=page, **WINDOW) for page in (1, 99))
    assert first + second == [f"{variant}/task {task}" for task in range(30) for variant in ("v1", "v2")]


@pytest.mark.parametrize("query", ["sort=1;drop", "only=x", "page=-1", "since=soon"])
def test_invalid_query_parameter_returns_400(client, query):
    assert client.get(f"/trials?{query}").status_code == 400


def test_trial_page_expands_failing_span(client):
    page = Document(client.get("/trial", params={"id": TIMED_OUT_TRIAL_ID}))
    assert [attributes["id"] for _, attributes in page.tags if "failing" in attributes.get("class", "")] == [
        f"span-{derive_span_id('refund')}"
    ]
    for expected_text in (
        "Verified, but with 1 unknown effect",
        "repeats the calls below it",
        "$0.00480",
        '"amount_cents": 4599',
    ):
        assert expected_text in page.text
    bars = [
        (float(attributes["x"][:-1]), float(attributes["width"][:-1])) for tag, attributes in page.tags if tag == "rect"
    ]
    assert (bars[0], bars[-1]) == ((0, 100), (50, 41.67))  # The refund runs from second 6 to 11 of 12.
    [span_link] = [link for link in page.links if link.startswith("/span") and derive_span_id("ask") in link]
    assert (
        "user My order arrived broken. Please refund it. assistant calls lookup_order"
        in Document(client.get(span_link)).text
    )


@pytest.mark.parametrize(
    ("trial", "expected_texts"),
    [
        ("logs only", ["500/50 $0.00140", "Bash", "This call has only a log record"]),
        ("evidence only", ["Verified", "Cost unknown", "known only from evidence"]),
    ],
)
def test_trial_page_renders_trial_without_spans(client, trial, expected_texts):
    text = Document(client.get("/trial", params={"id": trial})).text
    assert [expected_text for expected_text in expected_texts if expected_text not in text] == []
    assert client.get("/").status_code == client.get("/effects").status_code == 200


def test_compare_page_lists_changes_by_task(client):
    text = Document(client.get("/compare", params=WINDOW)).text
    assert "v2 against v1" in text
    assert "task 0 same 1/1 1/1 $0.00560 $0.00960 1.71x" in text
    assert "Choose two variants" in Document(client.get("/compare", params={"variant": "v1", "baseline": "v1"})).text


def test_console_runs_example_queries_and_downloads_csv(client):
    page = Document(client.get("/sql"))
    assert "cost_covered Whether that is its whole cost" in page.text
    example_links = [link for link in page.links if link.startswith("/sql?q=select")]
    assert len(example_links) > 3
    assert all(re.search(r"\d rows? in", Document(client.get(link)).text) for link in example_links)
    response = client.get(
        "/sql.csv", params={"q": "select '=1+1' as text, count(*) as n from trials where variant = 'v1'"}
    )
    assert list(csv.reader(response.text.splitlines())) == [["text", "n"], ["'=1+1", "30"]]
    assert client.get("/sql", params={"q": "delete from raw_spans"}).status_code == 400


def test_forms_require_same_origin_and_csrf_token(shop, signed_in_client):
    store = shop[1]
    queue = Document(signed_in_client.get("/effects", params={"variant": "v2"}))
    form = queue.fields | {"status": "verified", "by": "on call", "why": "seen at the bank"}
    for changes, headers in (
        ({"key": ""}, {}),
        ({}, {"Sec-Fetch-Site": "cross-site"}),
        ({}, {"Sec-Fetch-Site": "same-site"}),
        ({}, {"Origin": "http://127.0.0.1:1"}),
        ({}, {"Origin": "null"}),
    ):
        assert signed_in_client.post("/effects/resolve", data=form | changes, headers=headers).status_code == 403
    assert signed_in_client.post("/effects/resolve", data=form | {"why": " "}).status_code == 400
    assert store.run_gate(variants=["v2"]).variants[0].effects.unknown == 1

    checked = Document(signed_in_client.post("/effects/check", data=form, follow_redirects=True))
    assert "ledger reports unavailable" in checked.text
    assert (
        "Nothing to resolve"
        in Document(signed_in_client.post("/effects/resolve", data=form, follow_redirects=True)).text
    )
    dismissal = Document(signed_in_client.get("/unmatched")).fields | {"why": "a typo"}
    assert dismissal["by"] == "on call"
    assert (
        "is matched"
        in Document(signed_in_client.post("/unmatched/dismiss", data=dismissal, follow_redirects=True)).text
    )
    assert store.run_gate(variants=["v2"]).verdict == "pass"
    assert store.query_rows("select detail, sent_by from evidence where verifier = 'by-hand' order by seq") == [
        {"detail": "on call: seen at the bank", "sent_by": "admin"},
        {"detail": "on call: a typo", "sent_by": "admin"},
    ]


def test_chart_values_link_to_their_trials(client):
    charts = client.get("/", params=WINDOW).text.partition('<div class="charts">')[2]
    links = [(html.unescape(href), text) for href, text in re.findall(r'<a href="(/trials[^"]*)">([^<]*)', charts)]
    assert all(
        any(expected_text in href for href, _ in links) for expected_text in ("only=covered", "outcome=", "model=")
    )
    for href, text in links:
        trial_ids = fetch_trial_ids(client, href)
        assert trial_ids
        assert "outcome=" not in href or len(trial_ids) == int(text.split()[0])
