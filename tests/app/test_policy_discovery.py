"""Tests of policy precedence. Each policy file has a different budget, and the only trial costs $0.10."""

import json
import shutil
from contextlib import closing

import pytest

from outcomegate.analyzer.reports.render import FORMAT_SUFFIXES, render_report
from outcomegate.analyzer.reports.slack import build_slack_message
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.client import Client, UserError
from tests.support.harness import CUSTOM_PRICE_POLICY, Harness, parse_policy, run_command
from tests.support.server_process import ADMIN_TOKEN, run_server_process
from tests.support.trials import TrialBuilder

BUDGET = "max_cost_per_verified_outcome_usd"


def write_policy(path, budget, extra=""):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"{CUSTOM_PRICE_POLICY}\n[gate]\n{BUDGET} = {budget}\n{extra}")
    return str(path)


def get_policy_used(client):
    report = client.gate()
    budgets = [check.limit for check in report.variants[0].checks if check.name == BUDGET]
    return budgets, getattr(report, "policy_file", None)


@pytest.fixture(scope="module")
def store_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("store")
    with closing(Workspace(directory / "store")) as workspace:
        TrialBuilder().add_trials("v1", "v").write_to(Harness(workspace)).run_gate()
    write_policy(directory / "outcomegate.toml", 0.01)
    return directory


@pytest.fixture(scope="module")
def server_process(store_directory, tmp_path_factory):
    directory = shutil.copytree(store_directory, tmp_path_factory.mktemp("served") / "data")
    verifier = '[[verifiers]]\nname = "audit"\ntype = "command"\ncommand = ["true"]'
    write_policy(directory / "server.toml", 0.02, f'[retention]\nkeep = "5200w"\n{verifier}')
    with run_server_process(directory / "store", "--config", "server.toml", cwd=directory) as server:
        yield server


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_gate_command_in_another_directory_uses_the_policy_beside_the_store(store_directory, tmp_path):
    result = run_command("gate", "--db", store_directory / "store", "--format", "json", cwd=tmp_path)
    assert result.returncode == 1
    assert json.loads(result.stdout)["policy_file"] == str(store_directory / "outcomegate.toml")


@pytest.mark.parametrize("route", ["store", "local server", "url"])
def test_policy_search_follows_documented_precedence(route, store_directory, server_process, tmp_path, monkeypatch):
    location = {
        "store": {"db": store_directory / "store"},
        "local server": {"db": server_process.store},
        "url": {"url": server_process.url, "token": ADMIN_TOKEN},
    }[route]
    store_directory_policy = [0.01], str(store_directory / "outcomegate.toml")
    server_policy = [0.02], str(server_process.store.with_name("server.toml"))
    assert get_policy_used(Client(**location)) == (store_directory_policy if route == "store" else server_policy)
    file = write_policy(tmp_path / "outcomegate.toml", 0.03)
    assert get_policy_used(Client(**location)) == ([0.03], file)
    monkeypatch.setenv("OUTCOMEGATE_CONFIG", file := write_policy(tmp_path / "variable.toml", 0.04))
    assert get_policy_used(Client(**location)) == ([0.04], file)
    file = write_policy(tmp_path / "option.toml", 0.05)
    assert get_policy_used(Client(**location, config="option.toml")) == ([0.05], file)


def test_server_inside_a_command_does_not_provide_its_policy(store_directory):
    with run_server(store_directory / "store", parse_policy(f"gate.{BUDGET} = 9"), ListenAddress()):
        expected = [0.01], str(store_directory / "outcomegate.toml")
        assert get_policy_used(Client(store_directory / "store")) == expected


def test_every_format_names_the_policy_file(store_directory):
    report = Client(store_directory / "store").gate()
    texts = [*(render_report(report, name) for name in FORMAT_SUFFIXES), json.dumps(build_slack_message(report))]
    assert [str(store_directory / "outcomegate.toml") in text for text in texts] == [True] * 6


def test_dangling_policy_link_is_an_error_and_not_the_defaults(store_directory, tmp_path):
    (tmp_path / "outcomegate.toml").symlink_to("absent.toml")
    with pytest.raises((UserError, OSError), match=r"outcomegate\.toml"):
        Client(store_directory / "store").gate()


@pytest.mark.parametrize("is_remote", [False, True])
def test_client_runs_the_verifiers_of_the_server(server_process, is_remote):
    client = Client(url=server_process.url, token=ADMIN_TOKEN) if is_remote else Client(server_process.store)
    assert [(summary.verifier, summary.counts) for summary in client.verify(recheck=True)] == [
        ("audit", {"verified": 1})
    ]


def test_prune_over_url_uses_the_retention_of_the_server(server_process, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTCOMEGATE_TOKEN", ADMIN_TOKEN)
    result = run_command("prune", "--dry-run", "--url", server_process.url, cwd=tmp_path)
    assert (result.returncode, result.stderr.startswith("Would remove 0 trials")) == (0, True)


def test_verify_command_over_url_runs_the_verifiers_of_the_server(server_process, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTCOMEGATE_TOKEN", ADMIN_TOKEN)
    result = run_command("verify", "--recheck", "--url", server_process.url, cwd=tmp_path)
    assert (result.returncode, result.stdout.split()[-4:]) == (0, ["audit", "1", "0", "0"])
