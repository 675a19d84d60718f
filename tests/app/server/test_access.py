"""Tests of token scopes, rate limits and TLS."""

import ssl
import subprocess
from contextlib import closing

import grpc
import httpx
import pytest
from pydantic import ValidationError

from outcomegate.app.backends.connect import Target, open_backend
from outcomegate.app.backends.remote import RemoteBackend
from outcomegate.app.runtime.access import AccessControl
from outcomegate.app.server.serve import ListenAddress, run_server
from outcomegate.collector.otlp.signals import LOGS, TRACES
from outcomegate.core.errors import AccessError, BusyError, UserError
from tests.support.harness import Harness, parse_policy
from tests.support.otlp import Log, Span, build_logs_request, build_trace_request

TOKENS = {
    "agents": 'scopes = ["ingest"]',
    "agents-next": 'scopes = ["ingest"]',
    "shop": 'scopes = ["ingest"]\nservice = "shop"',
    "ci": 'scopes = ["evidence"]',
    "viewer": 'scopes = ["read"]',
    "root": 'scopes = ["admin"]',
    "limited": 'scopes = ["ingest", "read"]\nrequests_per_second = 0.001',
}
PROTOBUF = {"Content-Type": "application/x-protobuf"}
REQUESTS = {
    "ingest": ("POST", "/v1/traces", {}),
    "evidence": ("POST", "/api/evidence", []),
    "read": ("POST", "/api/sql", {"query": "select 1"}),
    "admin": ("POST", "/api/operations/prune", {"request": {"cutoff": "1970-01-01T00:00:00Z", "dry_run": True}}),
}


def build_secret(name):
    return f"the-secret-of-{name}-token"


def build_auth_header(name):
    return {"authorization": f"Bearer {build_secret(name)}"}


def build_token_policy(tokens):
    return "".join(
        f'[[tokens]]\nname = "{name}"\nsecret = "{build_secret(name)}"\n{settings}\n'
        for name, settings in tokens.items()
    )


@pytest.fixture(scope="module")
def tls_server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=test"
    )
    subprocess.run([*request.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=directory, capture_output=True)
    server = (
        f'[server]\ntls_certificate = "{directory}/cert"\ntls_key = "{directory}/key"\nrequire_ingest_token = true\n'
    )
    with run_server(directory / "store", parse_policy(server + build_token_policy(TOKENS)), ListenAddress()) as context:
        yield context


@pytest.fixture(scope="module")
def client(tls_server):
    credentials = ssl.create_default_context(cafile=tls_server.policy.server.tls_certificate)
    with httpx.Client(base_url=tls_server.server_info.url, verify=credentials, trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def export_over_grpc(tls_server):
    """A function that sends a trace export request, and returns the name of its gRPC status."""
    credentials = grpc.ssl_channel_credentials(
        (tls_server.policy.base_directory / tls_server.policy.server.tls_certificate).read_bytes()
    )
    with grpc.secure_channel(tls_server.server_info.grpc_url.removeprefix("https://"), credentials) as channel:
        export = channel.unary_unary(f"/{TRACES.grpc_service}/Export")
        yield lambda headers, payload=b"": export.future(payload, metadata=list(headers.items())).code().name


@pytest.mark.parametrize("scope", REQUESTS)
def test_http_request_requires_token_with_scope(client, scope):
    method, path, body = REQUESTS[scope]
    token_scopes = {"agents": "ingest", "agents-next": "ingest", "ci": "evidence", "viewer": "read", "root": scope}
    statuses = {
        name: client.request(method, path, json=body, headers=build_auth_header(name)).status_code
        for name in token_scopes
    }
    assert statuses == {name: 200 if token_scope == scope else 403 for name, token_scope in token_scopes.items()}
    for headers in ({}, build_auth_header("nobody"), {"authorization": "Bearer"}, {"authorization": b"Bearer \xe9"}):
        response = client.request(method, path, json=body, headers=headers)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")


def test_gate_requires_read_scope_and_backup_requires_admin_scope(client):
    assert client.get("/healthz").status_code == 200
    responses = [client.get("/api/gate", headers=build_auth_header(name)) for name in ("viewer", "ci")]
    assert [response.status_code for response in responses] == [200, 403]
    assert client.post("/api/backup", json={}, headers=build_auth_header("viewer")).status_code == 403


def test_grpc_export_requires_token_with_ingest_scope(export_over_grpc):
    codes = [export_over_grpc(headers) for headers in (build_auth_header("agents"), build_auth_header("ci"), {})]
    assert codes == ["OK", "PERMISSION_DENIED", "UNAUTHENTICATED"]


def test_token_restricted_to_service_cannot_send_other_services(tls_server, client, export_over_grpc):
    def serialize_spans(*services):
        return build_trace_request(Span("t", resource={"service.name": name}) for name in services).SerializeToString()

    def post_payload(body, signal=TRACES):
        return client.post(f"/v1/{signal.name}", content=body, headers=PROTOBUF | build_auth_header("shop")).status_code

    assert [post_payload(serialize_spans(*names)) for names in (["shop"], ["shop", "bank"], [None])] == [200, 403, 403]
    assert post_payload(build_logs_request([Log(resource={"service.name": "bank"})]).SerializeToString(), LOGS) == 403
    assert export_over_grpc(build_auth_header("shop"), serialize_spans("bank")) == "PERMISSION_DENIED"
    assert Harness(tls_server.workspace).query_rows("select service from spans") == [{"service": "shop"}]


def test_evidence_records_name_of_sending_token(tls_server, client):
    for name in ("ci", "root"):
        client.post("/api/evidence", json=[{"trial_id": name, "status": "pass"}], headers=build_auth_header(name))
    rows = Harness(tls_server.workspace).query_rows("select trial_id, sent_by from evidence order by all")
    assert rows == [{"trial_id": name, "sent_by": name} for name in ("ci", "root")]


def test_rate_limit_returns_retryable_status_only_for_limited_token(client, export_over_grpc):
    def send_request(scope, name):
        method, path, body = REQUESTS[scope]
        response = client.request(method, path, json=body, headers=build_auth_header(name))
        return response.status_code, response.headers.get("retry-after")

    results = [send_request(scope, "limited") for scope in ("read", "read", "ingest")]
    assert results == [(200, None), (429, "1"), (503, "1")]
    assert export_over_grpc(build_auth_header("limited")) == "UNAVAILABLE"
    assert send_request("ingest", "agents") == (200, None)


def test_tls_certificate_is_verified_by_remote_backend_and_not_by_local_one(tls_server, monkeypatch):
    def can_query(backend):
        with closing(backend):
            return backend.run_sql("select 1 as n").to_pylist() == [{"n": 1}]

    with open_backend(Target(tls_server.workspace.store.path)) as backend:
        assert can_query(backend)
    with pytest.raises(BusyError, match="CERTIFICATE_VERIFY_FAILED"):
        can_query(RemoteBackend(tls_server.server_info.url, build_secret("viewer"), None))
    monkeypatch.setenv("SSL_CERT_FILE", tls_server.policy.server.tls_certificate)
    assert can_query(RemoteBackend(tls_server.server_info.url, build_secret("viewer"), None))


def test_authorize_allows_anonymous_ingest_only_on_loopback(tmp_path):
    loopback_access = AccessControl(tmp_path / "store", "127.0.0.1", parse_policy(""))
    assert not loopback_access.authorize("ingest", "Bearer meant-for-another-vendor").has_scope("evidence")
    for access, scope in (
        (loopback_access, "evidence"),
        (AccessControl(tmp_path / "store", "0.0.0.0", parse_policy("")), "ingest"),
    ):
        with pytest.raises(AccessError):
            access.authorize(scope, None)
        assert access.authorize(scope, f"bearer {(tmp_path / 'store.token').read_text()}").name == "admin"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[[tokens]]\nname = "a"\nsecret = "short"\nscopes = ["read"]', "16 or more"),
        ('[[tokens]]\nname = "a"\nsecret = "${NOT_SET_ANYWHERE}"\nscopes = ["read"]', "NOT_SET_ANYWHERE"),
        (build_token_policy({"a": 'scopes = ["read"]'}) * 2, "same secret"),
        (build_token_policy({"a": 'scopes = ["evidence"]\nservice = "shop"'}), "restricted to a service"),
        ('server.tls_key = "key"', "both"),
        ('server = {tls_certificate = "absent.crt", tls_key = "absent.key"}', "absent.crt"),
    ],
)
def test_run_server_rejects_invalid_token_or_tls_settings(tmp_path, text, message):
    with (
        pytest.raises((UserError, ValidationError), match=message),
        run_server(tmp_path / "s", parse_policy(text), ListenAddress()),
    ):
        pass
