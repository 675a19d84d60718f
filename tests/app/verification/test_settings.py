"""`[[verifiers]]` in the policy file."""

import pytest

from outcomegate.core.config.loading import read_policy
from outcomegate.core.errors import UserError
from tests.support.target_systems import QUERY, build_verifier, build_verifier_toml

SQL = {"type": "sql", "url": "sqlite:///ledger.db", "query": QUERY}
HTTP = {"type": "http", "url": "http://127.0.0.1/refunds/{order_id}"}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (SQL | {"querry": "x"}, "verifiers[1]: unknown key 'querry'; the nearest valid one is 'query'"),
        (SQL | {"type": "postgres"}, "`type` must be one of sql, http, file, command"),
        (SQL | {"query": None}, "verifiers[1].query: Field required"),
        (SQL | {"due": "soon"}, "verifiers[1].due: 'soon' is not a duration"),
        (SQL | {"timeout": "0s"}, "verifiers[1].timeout: must be above zero"),
        (SQL | {"name": "by-hand"}, "is reserved for"),
        (SQL | {"kind": "outcome"}, "no other kind takes it"),
        (SQL | {"query": "delete from refunds returning 1"}, "only reads"),
        (SQL | {"query": "select 1; commit; drop table refunds"}, "only reads"),
        (SQL | {"query": "select count(*) from refunds"}, "count() returns a row even for none"),
        (SQL | {"query": "select 1 from refunds where id = ':id'"}, "without quotes or braces"),
        (SQL | {"query": "select 1 from refunds where id = '{id}'"}, "without quotes or braces"),
        (HTTP | {"url": "http://{region}.localhost/refunds"}, "could change the host"),
        (HTTP | {"url": "${API}{path}"}, "could change the host"),
        (HTTP | {"equals": "done"}, "`equals` needs `json_path`"),
        (HTTP | {"json_path": "items[?(@.id)]"}, "is not a JSON path"),
        ({"type": "file", "root": "{folder}", "path": "x"}, "fixed directory"),
        ({"type": "command", "command": "./check.sh {order_id}"}, "no shell is used"),
        ({"type": "command", "command": ["{program}"]}, "the program cannot be"),
        ({"type": "command", "command": ["/bin/bash", "-ec", "grep {order_id} log"]}, "would be run as code"),
    ],
)
def test_read_policy_with_invalid_verifier_setting_names_cause(tmp_path, settings, message):
    (file := tmp_path / "outcomegate.toml").write_text(build_verifier_toml(**settings))
    with pytest.raises(UserError) as raised:
        read_policy(file)
    assert message in str(raised.value)


def test_read_policy_rejects_duplicate_verifier_name(tmp_path):
    (file := tmp_path / "outcomegate.toml").write_text(build_verifier_toml(**SQL) + build_verifier_toml(**HTTP))
    with pytest.raises(UserError, match="two verifiers have the name 'ledger'"):
        read_policy(file)


@pytest.mark.parametrize(
    "query",
    [
        "-- It's the ledger; no more.\nSELECT 1 FROM refunds WHERE note = 'a;b' AND id = :id;\n",
        "with found as (select 1 from refunds) select * from found",
        "select count(*) from refunds having count(*) = 2",
        "select 1 from refunds where tags && '{paid}'::text[] and id = :id",
    ],
)
def test_sql_verifier_accepts_read_only_query(query):
    assert build_verifier(**SQL | {"query": query}).query == query


def test_evidence_version_depends_on_query_and_not_on_rate_limits():
    version = build_verifier(**SQL).evidence_version
    assert build_verifier(**SQL, concurrency=9, timeout="1s").evidence_version == version
    assert build_verifier(**SQL | {"query": QUERY + " and paid"}).evidence_version != version
    assert build_verifier(**SQL, version="2027.1").evidence_version == "2027.1"
