"""Export contents, recovery from interruptions and corruption, and import."""

import json
import shutil
import stat
from contextlib import closing, contextmanager
from datetime import timedelta

import duckdb
import pyarrow.parquet as pq
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from outcomegate.app.backends.connect import Target, open_backend
from outcomegate.app.cli.importing import import_paths
from outcomegate.app.exports import load
from outcomegate.app.exports.load import list_export_files
from outcomegate.app.exports.write import write_export
from outcomegate.app.retention.operations import PRUNE, PruneRequest
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.collector.evidence.records import build_evidence_table
from outcomegate.collector.otlp.signals import METRICS
from outcomegate.collector.parquet import batches
from outcomegate.collector.parquet.location import Location
from outcomegate.collector.parquet.watermarks import get_export_watermark
from outcomegate.core.errors import UserError
from tests.support.harness import REPOSITORY, Harness, parse_policy
from tests.support.otlp import EPOCH, Log, Span, build_agent_span, derive_span_id

DAY = 86_400
RAW_TABLES = ("raw_spans", "raw_logs", "raw_metric_points", "raw_evidence", "raw_origins")


@contextmanager
def open_store(path, policy=""):
    with closing(Workspace(path, parse_policy(policy))) as workspace:
        yield Harness(workspace)


def export_store(store, directory):
    return write_export(store.backend, Location.parse(str(directory)))


def query_export(directory, table, columns="*"):
    """Return rows of `table`, read from the export by a separate DuckDB connection as a user would."""
    return duckdb.connect().sql(f"select {columns} from '{directory}/{table}/*/*.parquet' order by all").fetchall()


def query_raw_rows(workspace):
    with workspace.store.connect() as connection:
        query = "select columns(lambda name: name <> 'seq') from {} order by all"
        return {table: connection.execute(query.format(table)).fetchall() for table in RAW_TABLES}


def append_live_evidence(store, *statuses):
    for status in statuses:
        record = build_evidence_table([("record", {"trial_id": "007", "variant": "v", "status": status})])
        store.workspace.writer.append_evidence(record, is_live=True, sent_by="ledger-token")


@pytest.fixture(scope="module")
def full_export(module_store, tmp_path_factory):
    """Return the directory of an export that has rows in every table."""
    unusual_values = {"text": "café \0 \"'\n", "big": 2**63 - 1, "nested": {"list": [1, 2.5, True]}, "bytes": b"\xff"}
    module_store.send_records(
        Span(
            "a",
            "first",
            unusual_values,
            id="a",
            events=[("event", unusual_values)],
            error="broke",
            resource={"service.name": "007"},
        ),
        Span("a", "second", id="b", parent="a", start=DAY - 1e-6),
        Span("b", "third", id="c", start=DAY),
        Span("c", "fourth", id="d", start=2 * DAY),
        *[Log("twice in one request", unusual_values, body=unusual_values)] * 2,
        Log("in a span", trace="a", span="a"),
    )
    metrics = ExportMetricsServiceRequest()
    gauge = {"data_points": [{"as_int": 7, "time_unix_nano": 1_790_000_000 * 10**9}]}
    metrics.resource_metrics.add().scope_metrics.add().metrics.add(name="queue", gauge=gauge)
    module_store.backend.ingest_requests([(METRICS, metrics.SerializeToString())])
    append_live_evidence(module_store, "failed", "verified", "failed")
    directory = tmp_path_factory.mktemp("full") / "an export"
    assert export_store(module_store, directory) == {"spans": 4, "logs": 3, "metric_points": 1, "evidence": 3}
    return directory


@pytest.fixture
def export_copy(full_export, tmp_path):
    return shutil.copytree(full_export, tmp_path / "copy")


def test_export_partitions_spans_by_day_with_hex_ids_and_resource(full_export):
    assert query_export(full_export, "spans", "day::varchar, name, span_id, resource ->> '/service.name'") == [
        ("2026-06-01", "first", derive_span_id("a"), "007"),
        ("2026-06-01", "second", derive_span_id("b"), "shop"),
        ("2026-06-02", "third", derive_span_id("c"), "shop"),
        ("2026-06-03", "fourth", derive_span_id("d"), "shop"),
    ]
    assert {stat.S_IMODE(file.stat().st_mode) for file in full_export.rglob("*") if file.is_file()} == {0o600}


def test_docs_list_every_export_column(full_export):
    page = (REPOSITORY / "docs" / "exports.md").read_text()
    columns = {name for file in full_export.rglob("*.parquet") for name in pq.read_schema(file).names}
    assert {name for name in columns if f"`{name}`" not in page} == set()


def test_import_is_lossless_and_idempotent(full_export, module_store, store, export_copy):
    messages = []
    for _ in range(2):
        import_paths(store.backend, [full_export, export_copy], messages.append)
        assert query_raw_rows(store.workspace) == query_raw_rows(module_store.workspace)
    assert messages == [
        "Imported 4 spans, 3 log records, 1 metric point, 3 evidence records from 2 exports.",
        "Imported nothing new from 2 exports.",
    ]
    assert store.query_rows("select outcome from trials") == [{"outcome": "failed"}]


def test_import_and_export_through_server_in_small_chunks_preserve_rows(
    full_export, module_store, server, store, tmp_path, monkeypatch
):
    monkeypatch.setattr(load, "_MAX_REQUEST_ROW_BYTES", 300)
    with open_backend(Target(server.workspace.store.path)) as remote:
        import_paths(remote, [full_export], print)
        write_export(remote, Location.parse(str(tmp_path / "again")))
    import_paths(store.backend, [tmp_path / "again"], print)
    assert query_raw_rows(store.workspace) == query_raw_rows(module_store.workspace)


def test_import_applies_privacy_rules_of_target_store(store, tmp_path):
    private = {"phone": "555-0100"}
    records = [Span("a", attributes=private), *[Log("call", private, resource=private)] * 2]
    store.send_records(*records)
    store.add_evidence({"trial_id": "007", "status": "pass", "detail": "rang 555-0100"})
    export_store(store, tmp_path / "out")
    with open_store(tmp_path / "private.duckdb", r"privacy.mask = ['555-\d+']") as private_store:
        import_paths(private_store.backend, [tmp_path / "out"], print)
        private_store.send_records(*records)
        rows = query_raw_rows(private_store.workspace)
    assert [len(rows[table]) for table in ("raw_spans", "raw_logs", "raw_evidence")] == [1, 2, 1]
    assert "555-0100" not in str(rows)


def test_prune_deletes_only_exported_rows_and_export_retains_them(store, tmp_path):
    def prune_trials():
        request = PruneRequest(cutoff=EPOCH + timedelta(days=9), export_destination=str(tmp_path / "out"))
        return store.backend.run_operation(PRUNE, request).trials

    for trial in ("first", "second"):
        store.send_records(build_agent_span(trial))
        assert prune_trials() == 0
        assert export_store(store, tmp_path / "out") == {"spans": 1}
        assert prune_trials() == 1
    assert query_export(tmp_path / "out", "spans", "count(*)") == [(2,)]


def test_export_writes_only_batches_missing_from_destination(store, tmp_path):
    assert export_store(store, tmp_path / "one") == {}
    assert list_export_files([str(tmp_path / "one")], pytest.fail) == []
    store.send_records(Span("a", "early", start=DAY))
    assert export_store(store, tmp_path / "one") == {"spans": 1}
    store.send_records(Span("a", "late, but of an earlier day"))
    moved = (tmp_path / "one").rename(tmp_path / "moved")
    assert export_store(store, moved) == {"spans": 1}
    assert export_store(store, moved) == {}
    assert export_store(store, tmp_path / "one") == {"spans": 2}
    assert query_export(moved, "spans") == query_export(tmp_path / "one", "spans")


def test_export_interrupted_at_any_file_resumes_without_gap_or_duplicate(store, tmp_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_BYTES", 5000)
    store.send_records(*(Span(str(index), start=index % 2 * DAY) for index in range(40)))
    span_count, original_write = 40, Location.write
    for write_limit in range(8):
        directory, written = tmp_path / str(write_limit), []

        def write_or_interrupt(location, path, content, write_limit=write_limit, written=written):
            if len(written) >= write_limit:
                raise KeyboardInterrupt
            written.append(original_write(location, path, content))

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Location, "write", write_or_interrupt)
            export_store(store, directory)
        exported_count = (
            sum(file.entry.rows for file in list_export_files([str(directory)], print)) if write_limit else 0
        )
        with store.workspace.store.connect() as connection:
            assert get_export_watermark(connection, str(directory)) == exported_count < span_count

        store.send_records(Span(f"after {write_limit}"))
        span_count += 1
        export_store(store, directory)
        assert query_export(directory, "spans", "count(*), count(distinct span_id)") == [(span_count, span_count)]
        assert sum(file.entry.rows for file in list_export_files([str(directory)], pytest.fail)) == span_count


def test_export_from_restored_backup_overwrites_and_skips_no_rows(tmp_path):
    with open_store(tmp_path / "store.duckdb") as store:
        store.send_records(Span("a", "before the backup"))
        export_store(store, tmp_path / "out")
    shutil.copy(tmp_path / "store.duckdb", tmp_path / "restored.duckdb")
    for name in ("store", "restored"):
        with open_store(tmp_path / f"{name}.duckdb") as store:
            store.send_records(Span(name, f"in {name}"))
            export_store(store, tmp_path / "out")
    assert query_export(tmp_path / "out", "spans", "name") == [("before the backup",), ("in restored",), ("in store",)]


def test_list_export_files_with_day_suffix_excludes_earlier_days(full_export, export_copy):
    def get_span_days(source):
        return [
            file.entry.day.day for file in list_export_files([str(source)], pytest.fail) if file.entry.table == "spans"
        ]

    assert get_span_days(f"{full_export}@2026-06-02") == [2, 3]
    assert get_span_days(f"{full_export}@1h") == []
    assert get_span_days(export_copy.rename(f"{export_copy}@2026-06-02")) == [1, 2, 3]


def test_location_write_removes_stale_temporary_file(tmp_path):
    (tmp_path / ".batch.1234.draft").write_bytes(b"ha")
    Location(str(tmp_path)).write("batch.parquet", b"half and half")
    assert [(file.name, file.read_bytes()) for file in tmp_path.iterdir()] == [("batch.parquet", b"half and half")]


def test_list_export_files_allows_only_oldest_days_to_be_missing(export_copy):
    for table in ("spans", "logs"):
        shutil.rmtree(export_copy / table / "day=2026-06-01")
    assert (
        sum(
            file.entry.rows
            for file in list_export_files([str(export_copy)], pytest.fail)
            if file.entry.table == "spans"
        )
        == 2
    )
    shutil.rmtree(export_copy / "evidence")
    with pytest.raises(UserError, match=r"evidence/day=.*parquet is missing"):
        list_export_files([str(export_copy)], pytest.fail)


@pytest.mark.parametrize(
    ("pattern", "corrupt", "message"),
    [
        ("spans/*/*", lambda content: content[:-20], "parquet is damaged"),
        ("spans/*/*", lambda content: content[:30] + bytes([content[30] ^ 1]) + content[31:], "parquet is damaged"),
        ("_batches/*", lambda content: content[:-5], "json is damaged"),
        ("_batches/*", lambda content: content.replace(b'"rows":2', b'"rows":5'), "has 2 rows, but 5 were exported"),
        ("_export.json", lambda _: json.dumps({"format": 2}).encode(), "has export format 2"),
    ],
)
def test_import_of_corrupt_file_reports_cause(export_copy, module_store, pattern, corrupt, message):
    file = min(export_copy.glob(pattern))
    file.write_bytes(corrupt(file.read_bytes()))
    with pytest.raises(UserError, match=message):
        import_paths(module_store.backend, [export_copy], print)


def test_list_export_files_skips_and_reports_files_without_manifest(export_copy):
    next(export_copy.glob("_batches/*")).unlink()
    messages = []
    assert list_export_files([str(export_copy)], messages.append) == []
    assert messages[0].startswith("Skipped 6 files that no finished batch lists")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("no such directory", "there is no export in no such directory"),
        ("", "cannot be empty"),
        ("https://127.0.0.1/export", "neither a directory nor s3://"),
        ("s3://", "neither a directory nor s3://"),
        (
            "s3://key:secret@bucket/prefix",
            "^the export location must not contain credentials: set AWS_[A-Z_]+ and AWS_[A-Z_]+$",
        ),
    ],
)
def test_list_export_files_rejects_invalid_source(source, message):
    with pytest.raises(UserError, match=message):
        list_export_files([source], print)
