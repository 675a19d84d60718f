"""Users' SQL: read-only validation, limits and result formats."""

import csv
import io
from contextlib import closing

import httpx
import pytest

from outcomegate.analyzer.queries.result_formats import render_rows
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.core.errors import UserError
from tests.support.harness import Harness, parse_policy
from tests.support.otlp import Span

LIMITS = "[limits]\nmemory_mib = 200\nquery_rows = 5000\nquery_result_mib = 1"


@pytest.fixture(scope="module")
def limited_server(tmp_path_factory):
    with run_server(tmp_path_factory.mktemp("sql") / "store", parse_policy(LIMITS), ListenAddress()) as context:
        Harness(context.workspace).send_records(Span("t"))
        yield context


@pytest.fixture(scope="module")
def post_query(limited_server):
    headers = {"Authorization": f"Bearer {limited_server.access.admin_token}"}
    with httpx.Client(base_url=limited_server.server_info.url, headers=headers, trust_env=False, timeout=60) as client:
        yield lambda query: client.post("/api/sql", json={"query": query})


@pytest.mark.parametrize(
    "query",
    [
        "delete from raw_spans",
        "select 1; delete from raw_spans",
        "with gone as (delete from raw_spans returning 1) from gone",
        "explain analyze delete from raw_spans",
        "create temp table t as select 1",
        "drop table raw_spans",
        "commit",
        "checkpoint",
        "from checkpoint()",
        "call enable_logging()",
        "from query('select 1')",
        "from query_table('pg_settings')",
        "from json_execute_serialized_sql(json_serialize_sql('select 1'))",
        "copy spans to '{store}.tmp/out.csv'",
        "export database '{store}.tmp/out'",
        "from read_blob('{store}')",
        "from system.main.READ_TEXT('{store}.token')",
        "select (select content from read_text('{store}.token'))",
        "from '{store}.tmp/data.csv'",
        "describe '{store}.tmp/data.csv'",
        "summarize '{store}.tmp/data.csv'",
        "from glob('{store}*')",
        "attach '{store}.tmp/other' as other",
        "detach store",
        "set memory_limit = '1TB'",
        "pragma threads = 1",
        "select current_setting('temp_directory')",
        "select ('temp_directory').current_setting()",
        "from duckdb_settings()",
        "from pg_catalog.pg_settings",
        "from duckdb_databases",
        "load json",
        "create secret (type http, bearer_token 'x')",
        "from duckdb_secrets()",
        "select sleep_ms(1)",
        "select 1\0; delete from raw_spans",
        "",
    ],
)
def test_user_sql_rejects_everything_but_reading_the_store(limited_server, post_query, query):
    store = limited_server.workspace.store
    (store.temporary_directory / "data.csv").write_text("a\n1\n")
    response = post_query(query.format(store=store.path))
    assert response.status_code == 400 and response.json()["message"]
    assert [path.name for path in store.temporary_directory.iterdir()] == ["data.csv"]
    assert post_query("select count(*) as n from spans").json() == [{"n": 1}]


@pytest.mark.parametrize(
    "query",
    [
        "from spans; -- delete",
        "select 'drop table' as \"read_text\"",
        "with recursive t(n) as (select 1 union all select n + 1 from t where n < 3) from t",
        "select unnest(range(3)), repeat('#', 5)",
        "from range(2000000) limit 1",
        "describe spans",
        "show tables",
        "from information_schema.columns",
        "select comment from duckdb_columns()",
    ],
)
def test_user_sql_allows_read_only_query(post_query, query):
    response = post_query(query)
    assert response.status_code == 200 and response.json()


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("from range(1000000000000)", "limits.query_rows"),
        ("select repeat('x', 1000) from range(4000)", "limits.query_result_mib"),
        ("select list(n)[1] from range(1000000000) as t(n)", "limits.memory_mib"),
        ("select len(range(1000001))", "1,000,000 items"),
        ("select " + "(" * 5000 + "1" + ")" * 5000, "depth"),
    ],
    ids=lambda value: value[:24],
)
def test_user_sql_error_identifies_exceeded_limit(post_query, query, expected_text):
    response = post_query(query)
    assert (response.status_code, expected_text in response.json()["message"]) == (400, True)
    assert len(post_query("from range(5000)").json()) == 5000


def test_user_sql_is_interrupted_at_query_time_limit(tmp_path):
    workspace = Workspace(tmp_path / "store", parse_policy('limits.query_time = "100ms"'))
    with closing(workspace), pytest.raises(UserError, match=r"limits\.query_time"):
        Harness(workspace).query_rows("select max(hash(n)) from range(1000000000000) as t(n)")


def test_json_format_preserves_types_and_duplicate_columns(post_query):
    query = """
        select 1 as a, 2 as a, 3 as a_1, 1.50 as d, 1e38::hugeint > 0 as b, '{"k": [1]}'::json as j, 'nan'::double as f,
            timestamp '2027-01-01 10:00' as t, make_timestamp_ns(1) as n"""
    expected = {"a": 1, "a_2": 2, "a_1": 3, "d": 1.5, "b": True, "j": {"k": [1]}, "f": None}
    assert post_query(query).json() == [expected | {"t": "2027-01-01T10:00:00Z", "n": "1970-01-01 00:00:00.000000001"}]
    assert post_query("from spans where false").json() == []


def test_csv_format_preserves_values_with_minimal_quoting(limited_server):
    query = """from (values
        ('simple', 1, true, timestamp '2027-01-01 10:00', '{"k":1}'::json, 1.0::double),
        (e'a,"b"\\nc', -2, false, timestamp '2027-01-01 10:00:00.25', '"text"'::json, 1e-7),
        (null, null, null, null, null, null)) as t(a, b, c, d, e, "f,g")"""
    assert render_rows(limited_server.backend.run_sql(query), "csv").decode().split("\r\n") == [
        'a,b,c,d,e,"f,g"',
        'simple,1,true,2027-01-01T10:00:00Z,"{""k"":1}",1.0',
        '"a,""b""\nc",-2,false,2027-01-01T10:00:00.250000Z,text,1e-07',
        ",,,,,",
        "",
    ]
    assert render_rows(limited_server.backend.run_sql("select '' as a"), "csv") == b'a\r\n""\r\n'


def test_csv_format_escapes_spreadsheet_formulas(limited_server):
    texts = ["=1+1", "+1", "-A1", "@SUM(1)", "\t=1", "\r=1", " =1"]
    table = limited_server.backend.run_sql(
        'select t as "=name", to_json(t), -1.5 from unnest($texts) as u(t)', {"texts": texts}
    )
    header, *rows = csv.reader(io.StringIO(render_rows(table, "csv").decode(), newline=""))
    assert header[0] == "'=name"
    assert [(row[0], row[2]) for row in rows] == [(f"'{text}", "-1.5") for text in texts]
    assert not any(row[1].lstrip().startswith(("=", "+", "-", "@")) for row in rows)
