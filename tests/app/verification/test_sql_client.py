"""The `sql` verifier."""

import json
from contextlib import closing

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from outcomegate.app.verification.clients.binding import BoundValues
from tests.support.target_systems import QUERY, PostgresLedger, SqliteLedger, observe_once, open_observer


@pytest.fixture(scope="module", params=[SqliteLedger, pytest.param(PostgresLedger, marks=pytest.mark.integration)])
def ledger(request, tmp_path_factory):
    with closing(request.param(tmp_path_factory.mktemp("ledger"))) as ledger:
        ledger.add_refunds("A", "B", "B", "007", "0", "trial-1")
        yield ledger


def test_sql_verifier_binds_any_argument_as_parameter(ledger):
    with open_observer(**ledger.settings) as observe:

        @settings(max_examples=40)
        @given(st.sampled_from(["A", "B", "007", "7", "' or 1=1 --", "%", ":order_id", "${HOME}"]) | st.text("AB';-%"))
        def check_order(order):
            assert observe(order_id=order).match_count == ["A", "B", "B", "007"].count(order)

        check_order()


def test_sql_verifier_with_missing_argument_is_unavailable(ledger):
    for arguments in ({"order": "A"}, {"order_id": None}):
        observation = observe_once(arguments=arguments, **ledger.settings)
        assert (observation.match_count, observation.detail[:23]) == (None, "no value for 'order_id'")


@pytest.mark.parametrize(
    ("name", "match_count"), [("trial_id", 1), ("arguments__trial_id", 2), ("task_id", 1), ("order__id", 2)]
)
def test_sql_verifier_prefers_trial_identifiers_to_arguments(ledger, name, match_count):
    query = QUERY.replace(":order_id", f":{name}")
    arguments = {"trial_id": "B", "task_id": "A", "order": {"id": "B"}}
    assert observe_once(arguments=arguments, **ledger.settings | {"query": query}).match_count == match_count


@pytest.mark.parametrize(
    ("query", "match_count"),
    [
        ("select exists (select 1 from refunds where order_id = 'none')", None),
        ("select max(order_id) from refunds where order_id = 'none'", None),
        ("select order_id = 'B' from refunds where order_id = 'A'", None),
        ("select id from (select 0 as id) as first", 1),
        ("select 1 from no_such_table", None),
    ],
)
def test_sql_verifier_with_computed_false_row_is_unavailable(ledger, query, match_count):
    assert observe_once(**ledger.settings | {"query": query}).match_count == match_count


def test_sql_verifier_binds_number_inside_cast(ledger):
    cast = ":order_id::text" if isinstance(ledger, PostgresLedger) else "cast(:order_id as text)"
    query = QUERY.replace(":order_id", cast)
    assert observe_once(arguments={"order_id": 0}, **ledger.settings | {"query": query}).match_count == 1


def test_sql_verifier_with_write_statement_changes_no_row(ledger):
    query = "with one as (select 1) delete from refunds returning 1"
    observation = observe_once(**ledger.settings | {"query": query})
    assert observation.match_count is None
    assert "readonly" in observation.detail.replace("-", "")
    assert ledger.execute_sql("select count(*) from refunds") == [(6,)]


def test_sql_verifier_with_endless_query_times_out(ledger):
    query = "with recursive n(i) as (select 1 union all select i + 1 from n) select 1 from n where i < 0"
    assert observe_once(**ledger.settings | {"query": query, "timeout": "200ms"}).detail == "timed out after 0.2s"


@pytest.mark.parametrize("url", ["sqlite:///gone.db", "sqlite:///file:gone.db?mode=rwc&uri=true", "sqlite://"])
def test_sql_verifier_does_not_create_missing_sqlite_file(tmp_path, url):
    assert observe_once(tmp_path, {"order_id": "A"}, type="sql", url=url, query=QUERY).match_count is None
    assert not list(tmp_path.iterdir())


def test_sql_verifier_resolves_relative_path_from_base_directory(tmp_path):
    (directory := tmp_path / "odd ?#% name").mkdir()
    SqliteLedger(directory).add_refunds("A")
    assert (
        observe_once(directory, {"order_id": "A"}, type="sql", url="sqlite:///ledger.db", query=QUERY).match_count == 1
    )


@pytest.mark.parametrize("url", ["hunter2-secret", "nodriver://me:hunter2-secret@/db", "sqlite:///hunter2-secret.db"])
def test_sql_verifier_with_invalid_url_masks_secret(monkeypatch, url):
    monkeypatch.setenv("LEDGER_URL", url)
    observation = observe_once(arguments={"order_id": "A"}, type="sql", url="${LEDGER_URL}", query=QUERY)
    assert observation.match_count is None
    assert "hunter2" not in observation.detail


def test_sql_verifier_with_unset_secret_names_variable():
    assert "NO_SUCH_URL" in observe_once(type="sql", url="${NO_SUCH_URL}", query=QUERY).detail


def test_bound_values_with_scalar_arguments_add_no_names():
    assert BoundValues({"trial_id": "t"}, json.dumps("bare")).values_by_name == {"arguments": "bare", "trial_id": "t"}
