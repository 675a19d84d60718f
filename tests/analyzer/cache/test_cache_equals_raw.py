"""The incrementally refreshed cache equals a full recompute after late data, policy changes and crashes."""

import itertools
from functools import partial
from random import Random

import pytest

from outcomegate.analyzer.cache import stages, trial_refresh
from outcomegate.analyzer.cache.materializer import get_materializer
from tests.support.datasets.generator import generate_dataset
from tests.support.datasets.oracle import POLICY
from tests.support.datasets.telemetry import build_telemetry, ingest_in_batches
from tests.support.otlp import Span

VIEWS = ["trials", "effects", "llm_calls", "tool_calls", "evidence", "trial_traces"]
OTHER_POLICY = """
trials.key = ["gen_ai.conversation.id"]
tools = { read_only = ["email"], idempotency_argument = "order" }
prices = [{ model = "unpriced-model", input = 1.0, output = 1.0 }]
"""


def assert_cache_equals_recompute(store, views=VIEWS):
    policy = store.backend.policy
    with store.workspace.analyzer.open_session(policy) as session:
        uncached_models = get_materializer(policy).uncached_models.prune_unused_rules(session.connection, policy)
        uncached_models = uncached_models.with_overrides({"rates": session.models.build_query("rates")})
        for view in views:
            cached = session.fetch_rows(f"from {view} order by all")
            assert cached, view
            assert (
                cached == session.execute_query(f"from ({uncached_models.build_query(view)}) order by all").to_pylist()
            ), view


def test_cache_matches_recompute_for_any_ingest_order(store):
    store.use_policy(POLICY)
    for _ in ingest_in_batches(store, generate_dataset(4, trial_count=80), Random(4), batch_count=3):
        assert_cache_equals_recompute(store, ["trials"])
    assert_cache_equals_recompute(store)


def test_cache_matches_recompute_after_late_records(store):
    """Each refresh processes few rows, and must invalidate every trial that is linked to them."""
    store.use_policy(POLICY)
    dataset, random = generate_dataset(5, trial_count=200), Random(5)
    records, evidence = build_telemetry(dataset), dataset.evidence.copy()
    random.shuffle(records)
    random.shuffle(evidence)
    roots = [record for record in records if isinstance(record, Span) and record.parent is None][:30]
    others = [record for record in records if record not in roots]
    store.send_records(*others[40:])
    store.add_evidence(*evidence[60:])
    for ingest_late_records in (
        lambda: store.send_records(*roots[:15]),
        lambda: store.add_evidence(*evidence[:30]),
        lambda: store.send_records(*others[:40]),
        lambda: store.add_evidence(*evidence[30:60]),
        lambda: store.send_records(*roots[15:]),
    ):
        store.query_rows("select count(*) from trials")
        ingest_late_records()
    assert_cache_equals_recompute(store)


def test_cache_matches_recompute_after_policy_changes_and_reverts(store):
    policies = [POLICY, OTHER_POLICY, POLICY]
    for policy, _ in zip(
        policies, ingest_in_batches(store, generate_dataset(6, trial_count=60), Random(6), len(policies)), strict=True
    ):
        store.use_policy(policy)
        assert_cache_equals_recompute(store, ["trials"])


def test_cache_drops_stages_of_other_sql_version_and_retains_those_of_other_policy(store, monkeypatch):
    def list_stages_for_policy(policy):
        store.use_policy(policy)
        with store.workspace.analyzer.open_session(store.backend.policy) as session:
            schemas = "select distinct schema_name from duckdb_tables() where database_name = 'cache'"
            return sorted(row["schema_name"].partition("_")[0] for row in session.fetch_rows(schemas))

    list_stages_for_policy(POLICY)
    assert list_stages_for_policy(OTHER_POLICY) == ["main", "traces", "traces", "trials", "trials"]
    monkeypatch.setattr(stages, "MACROS", f"{stages.MACROS}\n-- As a later release has them.")
    assert list_stages_for_policy("tools.read_only = ['upgraded']") == ["main", "traces", "trials"]


@pytest.mark.parametrize("evidence_first", [False, True])
def test_cache_matches_recompute_after_backlog_of_many_batches(store, monkeypatch, evidence_first):
    monkeypatch.setattr(trial_refresh, "_BATCH_FACTOR", 0.5)
    monkeypatch.setattr(trial_refresh, "_CHUNK_FACTOR", 0.2)
    store.use_policy(POLICY)
    dataset, random = generate_dataset(8, trial_count=60), Random(8)
    records = build_telemetry(dataset)
    random.shuffle(records)
    store.workspace.analyzer.batch_size = len(records) // 3
    for half in (0, 1):
        writes = [
            partial(store.send_records, *records[half::2]),
            partial(store.add_evidence, *dataset.evidence[half::2]),
        ]
        for write in writes[:: -1 if evidence_first else 1]:
            write()
        store.query_rows("select count(*) from trials")
    assert_cache_equals_recompute(store)


class CrashError(Exception):
    pass


class CrashingConnection:
    """A connection that raises CrashError instead of committing, after `commit_limit` commits."""

    def __init__(self, connection, commit_limit):
        self._connection, self._remaining_commits = connection, commit_limit

    def commit(self):
        self._remaining_commits -= 1
        if self._remaining_commits < 0:
            raise CrashError
        self._connection.commit()

    def __getattr__(self, name):
        return getattr(self._connection, name)


def test_cache_matches_recompute_after_crashes_between_commits(store, monkeypatch):
    monkeypatch.setattr(trial_refresh, "_BATCH_FACTOR", 0.5)
    monkeypatch.setattr(trial_refresh, "_CHUNK_FACTOR", 0.4)
    store.use_policy(POLICY)
    policy = store.backend.policy
    for _ in ingest_in_batches(store, generate_dataset(7, trial_count=30), Random(7), batch_count=2):
        for commit_limit in itertools.count(1):
            with store.workspace.analyzer.open_session(policy, sql="select 1") as session:
                try:
                    get_materializer(policy).refresh_stages(
                        CrashingConnection(session.connection, commit_limit), batch_size=200
                    )
                    break
                except CrashError:
                    continue
        assert commit_limit > 2
    assert_cache_equals_recompute(store, ["trials", "effects", "llm_calls", "evidence"])
