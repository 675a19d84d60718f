"""Tests of policy reloading in a running server. The store has one verified trial that costs $0.10."""

import signal
import time
from contextlib import closing

import pytest

from outcomegate.app.runtime.workspace import Workspace
from outcomegate.client import Client, UserError
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness
from tests.support.otlp import Span, build_trace_request
from tests.support.server_process import ADMIN_TOKEN, run_server_process, wait_until
from tests.support.trials import TrialBuilder

LOW_BUDGET = "[gate]\nmax_cost_per_verified_outcome_usd = 0.05\n"
READ_SECRET = "the-secret-of-the-reader"
TOKEN_AND_PRIVACY_POLICY = f"""
[privacy]
mask = ['card-\\d+']

[[tokens]]
name = "reader"
secret = "{READ_SECRET}"
scopes = ["read"]
"""
PROTOBUF = {"content-type": "application/x-protobuf"}


@pytest.fixture(scope="module")
def server_process(tmp_path_factory):
    """A server that starts with no policy file, in a directory other than that of its store."""
    store = tmp_path_factory.mktemp("store") / "store"
    with closing(Workspace(store)) as workspace:
        TrialBuilder().add_trials("v1", "v").write_to(Harness(workspace))
    with run_server_process(store, cwd=tmp_path_factory.mktemp("working")) as server:
        yield server


@pytest.fixture
def policy_file(server_process, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return server_process.store.with_name("outcomegate.toml")


@pytest.fixture
def apply_policy(server_process, policy_file):
    def write_and_wait(text):
        policy_file.write_text(CUSTOM_PRICE_POLICY + text)
        server_process.http.get("/metrics")

    return write_and_wait


def get_status_with_token(server_process, secret):
    return server_process.http.get("/metrics", headers={"authorization": f"Bearer {secret}"}).status_code


def store_attribute(server_process, name, value):
    """Send a span with this attribute value, and return the value that was stored."""
    body = build_trace_request([Span(name, name, {"note": value})]).SerializeToString()
    server_process.http.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
    return server_process.query_rows(f"select attributes->>'note' as note from spans where name = '{name}'")[0]["note"]


def test_api_pages_and_client_use_created_or_edited_policy_immediately(server_process, policy_file):
    for text, expected in ((LOW_BUDGET, "fail"), ("", "pass")):
        policy_file.write_text(CUSTOM_PRICE_POLICY + text)
        report = server_process.get_report()
        assert (report["verdict"], report.get("policy_file")) == (expected, str(policy_file))
        assert f"<title>Gate: {expected}" in server_process.http.get("/").text
        assert Client(server_process.store).gate().verdict == expected


def test_server_reloads_policy_without_request(server_process, policy_file, apply_policy):
    apply_policy("")
    policy_file.write_text(CUSTOM_PRICE_POLICY + TOKEN_AND_PRIVACY_POLICY)
    wait_until(lambda: "outcomegate-privacy" in server_process.http.get("/healthz").headers, timeout=10)


def test_reload_applies_tokens_privacy_rules_and_limits(server_process, apply_policy):
    limits = "[limits]\nquery_rows = 2\nmemory_mib = 400\n[server]\nrequire_ingest_token = true\n"
    for text, is_set in ((TOKEN_AND_PRIVACY_POLICY + limits, True), ("", False)):
        apply_policy(text)
        assert get_status_with_token(server_process, READ_SECRET) == (200 if is_set else 401)
        assert (store_attribute(server_process, f"reloaded {is_set}", "card-1") == "card-1") != is_set
        assert server_process.http.post("/api/sql", json={"query": "from range(3)"}).status_code == (
            400 if is_set else 200
        )
        anonymous = server_process.http.post("/v1/traces", headers=PROTOBUF | {"authorization": ""})
        assert anonymous.status_code == (401 if is_set else 200)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[gate]\nmin_trails = 1", "min_trails"),
        ('[[tokens]]\nname = "a"\nsecret = "${UNSET_SECRET}"\nscopes = ["read"]', "UNSET_SECRET"),
        ("", "the file is empty"),
        (None, "the file is missing"),
    ],
)
def test_invalid_policy_preserves_tokens_and_privacy_and_makes_gate_inconclusive(
    server_process, policy_file, apply_policy, content, message
):
    apply_policy(TOKEN_AND_PRIVACY_POLICY)
    assert server_process.get_report()["verdict"] == "pass"
    if content is None:
        policy_file.unlink()
    else:
        policy_file.write_text(content)

    report = server_process.get_report()
    assert [report["verdict"], *(row["verdict"] for row in report["variants"])] == ["inconclusive"] * 2
    assert message in report["checks"][0]["reason"]
    assert "<title>Gate: inconclusive" in server_process.http.get("/").text
    assert message in server_process.http.get("/sql").text
    assert "outcomegate_policy_valid 0.0" in server_process.http.get("/metrics").text
    wait_until(lambda: message in server_process.log_file.read_text())
    for client in (Client(server_process.store), Client(url=server_process.url, token=ADMIN_TOKEN)):
        assert client.gate().verdict == "inconclusive"
        with pytest.raises(UserError, match=message):
            client.verify()
    assert get_status_with_token(server_process, READ_SECRET) == 200
    assert store_attribute(server_process, message, "card-2").startswith("[masked:")


def test_client_warns_of_invalid_server_policy_unless_config_is_set(server_process, apply_policy, tmp_path, caplog):
    apply_policy("[gate")
    (tmp_path / "local.toml").write_text(CUSTOM_PRICE_POLICY)
    assert (Client(server_process.store, config="local.toml").gate().verdict, caplog.text) == ("pass", "")
    Client(server_process.store).sql("select 1")
    assert "not valid TOML" in caplog.text


def test_partly_written_policy_file_does_not_drop_privacy_rules(server_process, policy_file, apply_policy):
    apply_policy(TOKEN_AND_PRIVACY_POLICY)
    with policy_file.open("w") as file:
        print(CUSTOM_PRICE_POLICY, file=file, flush=True)
        time.sleep(0.3)
        has_rules = "outcomegate-privacy" in server_process.http.get("/healthz").headers
        print(TOKEN_AND_PRIVACY_POLICY, file=file, flush=True)
    assert has_rules


def test_schedule_starts_on_reload_and_issues_no_pass_while_the_file_is_invalid(server_process, apply_policy):
    def get_verdicts():
        return [row["verdict"] for row in server_process.query_rows("from gate_reports order by issued_at")]

    schedule = '[[schedules]]\nname = "often"\ncron = "* * * * * *"\nwindow = "5200w"\n'
    passing_sample = 'outcomegate_gate_verdict{schedule="often",verdict="pass"} '
    apply_policy(schedule)
    assert wait_until(get_verdicts, timeout=15)[0] == "pass"
    assert f"{passing_sample}1.0" in server_process.http.get("/metrics").text
    apply_policy("[gate")
    assert f"{passing_sample}0.0" in server_process.http.get("/metrics").text
    wait_until(lambda: get_verdicts()[-1] == "inconclusive")
    apply_policy(LOW_BUDGET + schedule)
    wait_until(lambda: get_verdicts()[-1] == "fail")
    apply_policy("")
    wait_until(lambda: 'name="report often"' not in server_process.http.get("/metrics").text)
    assert server_process.query_rows("select count(*) - count(distinct window_end) as n from gate_reports") == [
        {"n": 0}
    ]


def test_verifiers_exports_and_retention_start_on_reload(server_process, apply_policy, tmp_path):
    export = f"[export]\nto = '{tmp_path}/export'\ncron = '* * * * * *'\n"
    apply_policy(export + '[[verifiers]]\nname = "audit"\ntype = "command"\ncommand = ["true"]')
    wait_until(lambda: server_process.query_rows("from evidence where verifier = 'audit'"), timeout=15)
    wait_until(lambda: list(tmp_path.glob("export/spans/*/*.parquet")))
    body = build_trace_request([Span("old", "old", start=-20 * 365 * 86400)]).SerializeToString()
    server_process.http.post("/v1/traces", content=body, headers=PROTOBUF).raise_for_status()
    apply_policy('[retention]\nkeep = "780w"\n')
    wait_until(lambda: not server_process.query_rows("from spans where name = 'old'"))


def test_sighup_reloads_policy_without_stopping_server(server_process, apply_policy):
    apply_policy("# unchanged from here on")
    reload_count = server_process.log_file.read_text().count("reloaded the policy")
    server_process.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server_process.log_file.read_text().count("reloaded the policy") > reload_count, timeout=10)
    assert server_process.get_report()["verdict"] == "pass"
