"""Tests of server and command processes that are killed or stopped, or run out of disk or memory."""

import gzip
import os
import resource
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from signal import SIGKILL, SIGTERM

import httpx
import pytest

from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.storage.store import STORE_FORMAT
from tests.endurance.kill_rounds import run_kill_rounds
from tests.endurance.server_and_senders import (
    PROTOBUF,
    RestartableServer,
    RetryingSenders,
    count_spans_by_request,
    create_request_factory,
    find_free_ports,
)
from tests.support.harness import Harness
from tests.support.otlp import Span, build_agent_span, build_trace_request, derive_trace_id
from tests.support.server_process import wait_until

pytestmark = pytest.mark.integration

SPANS_PER_REQUEST = 50
COMPLETE_COUNTS = (SPANS_PER_REQUEST, SPANS_PER_REQUEST)


def create_incompressible_requests(span_bytes):
    spans = [
        build_agent_span("t", {"noise": os.urandom(span_bytes // 2).hex()}, id=str(n)) for n in range(SPANS_PER_REQUEST)
    ]
    return create_request_factory(build_trace_request(spans).SerializeToString())


def run_command_until_killed(directory, patch, *arguments):
    """Run `outcomegate` with `arguments` after the code in `patch`, which calls `kill` at the failure point."""
    program = f"""
import os
from outcomegate.app.cli import main
from outcomegate.app.runtime import workspace
from outcomegate.core.storage import compaction
from outcomegate.core.storage import store
kill = lambda *_: os.kill(os.getpid(), 9)
{patch}
main.main()"""
    assert subprocess.run([sys.executable, "-c", program, *arguments], cwd=directory).returncode == -9


def test_kills_under_load_cause_no_loss_or_duplicates(tmp_path):
    assert run_kill_rounds(tmp_path, 4).startswith("4 kills: none lost")


@pytest.mark.parametrize(
    ("patch", "is_deleted"),
    [
        ("delete = compaction.delete_rows; compaction.delete_rows = lambda *args: kill(delete(*args))", False),
        ("workspace.Workspace.compact_store = kill", True),
        ("compaction.StoreCopy.close = kill", True),
        ("compaction.replace_durably = kill", True),
        ("workspace.Workspace._configure_reopened_database = kill", True),
    ],
    ids=["uncommitted", "before the copy", "during the copy", "before the swap", "after the swap"],
)
def test_kill_during_delete_is_atomic_and_compaction_resumes(tmp_path, patch, is_deleted):
    with closing(Workspace(tmp_path / "outcomegate.duckdb")) as workspace:
        store = Harness(workspace, "")
        store.send_records(
            build_agent_span("other"),
            build_agent_span("t", {"outcomegate.trial.id": "Zq7-jane"}),
            Span("t", parent="root"),
        )
        store.add_evidence({"trial_id": "Zq7-jane", "status": "pass"})
    run_command_until_killed(tmp_path, patch, "delete", "--trial", "Zq7-jane")
    with closing(Workspace(tmp_path / "outcomegate.duckdb")) as workspace:
        workspace.compact_store()
        [remaining_counts] = Harness(workspace, "").query_rows(
            "select count(*) as spans, (select count(*) from raw_evidence) as evidence from spans"
        )
    assert remaining_counts == ({"spans": 1, "evidence": 0} if is_deleted else {"spans": 3, "evidence": 1})
    files = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert (b"Zq7-jane" in files) != is_deleted


def test_store_opens_after_kill_between_migration_and_checkpoint(tmp_path, monkeypatch):
    with closing(Workspace(tmp_path / "outcomegate.duckdb")) as workspace:
        Harness(workspace).send_records(build_agent_span("t"))
    (tmp_path / "next.sql").write_text("alter table raw_spans add column extra integer default 1;")
    patch = "store.MIGRATIONS.append(store.Path('next.sql')); store.STORE_FORMAT += 1; store.Store.checkpoint = kill"
    run_command_until_killed(tmp_path, patch, "sql", "select 1")
    monkeypatch.setattr("outcomegate.core.storage.store.STORE_FORMAT", STORE_FORMAT + 1)
    with closing(Workspace(tmp_path / "outcomegate.duckdb")) as workspace:
        assert Harness(workspace).query_rows("select trace_id, extra from raw_spans") == [
            {"trace_id": derive_trace_id("t"), "extra": 1}
        ]


def test_sigterm_commits_in_flight_requests_and_interrupts_queries(tmp_path):
    with RestartableServer(tmp_path) as server, ThreadPoolExecutor(1) as executor:
        server.start()
        endless_query = executor.submit(
            server.post_json, "/api/sql", {"query": "select max(hash(n)) from range(1e13::bigint) t(n)"}
        )
        senders = RetryingSenders(server, 8, create_incompressible_requests(100), interval_seconds=0.05)
        wait_until(lambda: len(senders.acknowledged) > 40)
        server.process.terminate()
        assert server.process.wait(100) == 0
        senders.is_enabled.clear()
        assert endless_query.exception() or endless_query.result().status_code == 503
        assert not Path(f"{server.store}.wal").exists() and "Traceback" not in server.log_text
        server.start()
        assert set(senders.acknowledged) <= count_spans_by_request(server).keys()
        senders.stop_and_join()
        assert (
            count_spans_by_request(server) == dict.fromkeys(senders.acknowledged, COMPLETE_COUNTS)
            and not senders.permanent_errors
        )


@contextmanager
def mount_small_disk(directory, size):
    """Mount a tmpfs of `size` at `directory`, and yield a function that resizes it."""
    directory.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", directory]).returncode:
        pytest.skip("cannot mount a small disk here")
    try:
        yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", directory], check=True)
    finally:
        subprocess.run(["umount", directory], check=True)


@pytest.mark.parametrize("size", ["24M", "76M"], ids=["in the log", "in a checkpoint"])
def test_full_disk_rejects_writes_serves_reads_and_recovers_without_restart(tmp_path, size):
    disk = tmp_path / "disk"
    with (
        mount_small_disk(disk, size) as resize,
        RestartableServer(tmp_path, "limits.memory_mib = 256", disk / "store") as server,
    ):
        server.start()
        senders = RetryingSenders(server, 2, create_incompressible_requests(4000))
        wait_until(lambda: senders.status_counts["503"] > 2 and senders.status_counts["UNAVAILABLE"])
        senders.is_enabled.clear()
        for batch in range(1, 5):  # The server may free space by discarding its cache or completing a checkpoint.
            subprocess.run(f"cat /dev/zero >> {disk}/filler", shell=True, stderr=subprocess.DEVNULL)
            evidence = [{"trial_id": f"trial {batch} {n}", "status": "pass"} for n in range(500)]
            if (status := server.post_json("/api/evidence", evidence).status_code) != 200:
                break
        assert status == 503
        acknowledged = len(senders.acknowledged)
        assert server.query_rows("select count(*) as n from trials")[0]["n"] >= acknowledged > 0

        resize("400M")
        senders.stop_and_join()
        assert server.post_json("/api/evidence", evidence).json()["added"] == 500
        assert server.query_rows("select count(*) as n from trials") == [{"n": len(senders.acknowledged)}]
        server.kill()
        server.start()
        assert server.query_rows("select count(*) as n from evidence") == [{"n": 500 * batch}]
        assert (
            count_spans_by_request(server) == dict.fromkeys(senders.acknowledged, COMPLETE_COUNTS)
            and not senders.permanent_errors
        )


def test_oversized_input_is_rejected_within_memory_limit(tmp_path):
    bomb, gzip_headers = gzip.compress(bytes(2**20)) * 8192, PROTOBUF | {"Content-Encoding": "gzip"}
    queries = ["from range(1e12::bigint)", "select repeat('x', 100000 + n) from range(100000) t(n)"]
    with RestartableServer(tmp_path) as server, ThreadPoolExecutor(12) as executor:
        server.start()
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
        futures = [
            executor.submit(server.client.post, "/v1/traces", content=bomb, headers=gzip_headers) for _ in range(12)
        ]
        assert {future.result().status_code for future in futures} == {413}
        assert [server.post_json("/api/sql", {"query": query}).status_code for query in queries] == [400, 400]
        assert server.client.post(
            "/v1/traces", content=create_incompressible_requests(10)(1), headers=PROTOBUF
        ).is_success
        assert server.read_memory_bytes("VmHWM") < 1.5e9


@pytest.mark.parametrize("stop_signal", [SIGTERM, SIGKILL], ids=["stopped", "killed"])
@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_spans_forwarded_by_rotel_are_stored_once_across_restart(tmp_path, protocol, stop_signal):
    rotel = shutil.which("rotel-agent") or pytest.skip("rotel-agent is not on the PATH")
    build_request, (grpc_port, http_port) = create_incompressible_requests(100), find_free_ports(2)
    with (
        RestartableServer(tmp_path) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{http_port}", trust_env=False) as client,
    ):
        settings = {
            "otlp-grpc-endpoint": f"127.0.0.1:{grpc_port}",
            "otlp-http-endpoint": f"127.0.0.1:{http_port}",
            "otlp-exporter-endpoint": f"http://127.0.0.1:{getattr(server, f'{protocol}_port')}",
            "otlp-exporter-protocol": protocol,
            "otlp-exporter-retry-initial-backoff": "200ms",
            "otlp-exporter-retry-max-backoff": "1s",
        }
        server.start()
        with subprocess.Popen(
            [rotel, "start", *(f"--{name}={value}" for name, value in settings.items())]
        ) as forwarder:
            try:
                wait_until(lambda: forwarder.poll() is not None or _is_listening(client))
                for number in range(1, 61):
                    assert client.post("/v1/traces", content=build_request(number), headers=PROTOBUF).is_success
                    time.sleep(0.02)
                    if number == 20:
                        # Rotel does not retry a request whose connection breaks, so none may be in flight at the kill.
                        wait_until(lambda: len(count_spans_by_request(server)) >= (20 if stop_signal == SIGKILL else 1))
                        server.process.send_signal(stop_signal)
                        server.process.wait()
                    if number == 40:
                        server.start()
                wait_until(lambda: len(count_spans_by_request(server)) == 60)
            finally:
                forwarder.kill()
        assert count_spans_by_request(server) == dict.fromkeys(range(1, 61), COMPLETE_COUNTS)


def _is_listening(client):
    try:
        return client.get("/") is not None
    except httpx.TransportError:
        return False
