"""Real target systems for verifier tests. Each stores refunds and can simulate an outage."""

import json
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from outcomegate.app.verification.clients.binding import BoundValues
from outcomegate.app.verification.clients.verifier_client import VerifierClient
from tests.support.harness import parse_policy

QUERY = "select 1 from refunds where order_id = :order_id"


def build_verifier_toml(**settings):
    """Return a `[[verifiers]]` table with `settings`. A value of None omits its key."""

    def format_toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {format_toml(item)}" for key, item in value.items()) + "}"
        return json.dumps(value)

    all_settings = {"name": "ledger", "tool": "refund"} | settings
    return "[[verifiers]]\n" + "".join(
        f"{key} = {format_toml(value)}\n" for key, value in all_settings.items() if value is not None
    )


def build_verifier(**settings):
    """Return the parsed verifier with `settings`."""
    return parse_policy(build_verifier_toml(**settings)).verifiers[0]


@contextmanager
def open_observer(directory=Path(), **settings):
    """Yield a function that returns the observation of a verifier with `settings` for a call's arguments."""
    with closing(VerifierClient(build_verifier(**settings), directory)) as client:
        identifiers = {"trial_id": "trial-1", "task_id": None, "tool": "refund"}
        yield lambda **arguments: client.fetch_observation(BoundValues(identifiers, json.dumps(arguments)))


def observe_once(directory=Path(), arguments=None, **settings):
    """Return the observation of a new verifier with `settings` for a call with `arguments`."""
    with open_observer(directory, **settings) as observe:
        return observe(**arguments or {})


class SqliteLedger:
    """A SQLite database in `directory`. `settings` configures a verifier for it."""

    def __init__(self, directory):
        self.file = directory / "ledger.db"
        self.settings = {"type": "sql", "url": f"sqlite:///{self.file}", "query": QUERY}
        self.execute_sql("create table refunds (order_id text)")

    def execute_sql(self, sql, *rows):
        with closing(sqlite3.connect(self.file)) as connection, connection:
            return (connection.executemany(sql, rows) if rows else connection.execute(sql)).fetchall()

    def add_refunds(self, *orders):
        self.execute_sql("insert into refunds values (?)", *((order,) for order in orders))

    @contextmanager
    def simulate_outage(self):
        moved_path = self.file.rename(self.file.with_suffix(".away"))
        yield
        assert not self.file.exists()
        moved_path.rename(self.file)

    def close(self):
        pass


class HttpLedger:
    """`/refunds/ORDER` lists an order's refunds. `responses` maps a path to a fixed (status, body, *headers)."""

    def __init__(self, _=None):
        self.orders, self.responses, self.requests, self.port = [], {}, [], 0
        self._start_server()
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {"type": "http", "url": self.url + "/refunds/{order_id}", "json_path": "refunds"}

    def add_refunds(self, *orders):
        self.orders += orders

    @contextmanager
    def simulate_outage(self):
        self.close()
        yield
        self._start_server()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _start_server(self):
        ledger = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                ledger.requests.append((self.path, dict(self.headers)))
                refunds = [{"order": order} for order in ledger.orders if unquote(self.path) == f"/refunds/{order}"]
                response = ledger.responses.get(self.path, (200, {"refunds": refunds}) if refunds else (404, {}))
                status, body, *headers = response() if callable(response) else response
                self.send_response(status)
                for header in headers:
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self._server.handle_error = lambda *_: None
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()


class PostgresLedger:
    """A temporary cluster on a free port. It runs as `postgres` under root, which PostgreSQL rejects."""

    PASSWORD = "p@ss/wo:rd#4711"

    def __init__(self, _=None):
        self._directory = Path(tempfile.mkdtemp(prefix="outcomegate-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None
        (self._directory / "password").write_text(self.PASSWORD)
        if self._user:
            for path in (self._directory, self._directory / "password"):
                shutil.chown(path, self._user)
        with socket.create_server(("127.0.0.1", 0)) as free_socket:
            self.port = free_socket.getsockname()[1]
        self._run_command("initdb", "--username=shop", "--auth=scram-sha-256", "--pwfile=password", "--no-sync", "data")
        self._start_server()
        os.environ["LEDGER_PASSWORD"] = self.PASSWORD
        url = f"postgresql://shop:${{LEDGER_PASSWORD}}@127.0.0.1:{self.port}/postgres"
        self.settings = {"type": "sql", "url": url, "query": QUERY}
        self.execute_sql("create table refunds (order_id text)")

    def execute_sql(self, sql, *values):
        import psycopg

        connection_settings = {"host": "127.0.0.1", "port": self.port, "user": "shop", "dbname": "postgres"}
        with psycopg.connect(**connection_settings, password=self.PASSWORD) as connection:
            cursor = connection.execute(sql, values)
            return cursor.fetchall() if cursor.description else None

    def add_refunds(self, *orders):
        self.execute_sql("insert into refunds select unnest(%s::text[])", list(orders))

    @contextmanager
    def simulate_outage(self):
        self._stop_server()
        try:
            yield
        finally:
            self._start_server()

    def close(self):
        self._stop_server()
        shutil.rmtree(self._directory)

    def _start_server(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run_command("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    def _stop_server(self):
        self._run_command("pg_ctl", "stop", "-D", "data")

    def _run_command(self, *command):
        subprocess.run(command, cwd=self._directory, user=self._user, check=True, capture_output=True, timeout=120)
