"""The store and its side files are owner-only under any umask."""

import os
import stat
from contextlib import closing

import pytest

from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.storage.compaction import compact_store
from tests.support.harness import Harness
from tests.support.otlp import build_chat_span


@pytest.fixture(autouse=True)
def permissive_umask():
    original_umask = os.umask(0)
    yield
    os.umask(original_umask)


def get_modes(directory):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in directory.iterdir()}


def test_workspace_creates_owner_only_files_without_changing_umask(tmp_path):
    expected = dict.fromkeys(("store", "store.wal", "store.cache", "store.cache.wal", "store.lock"), 0o600)
    with closing(Workspace(tmp_path / "store")) as workspace:
        harness = Harness(workspace)

        def checkpoint():
            with workspace.store.connect() as connection:
                connection.execute("checkpoint store; checkpoint cache")

        # Both a checkpoint and a compaction delete the logs, and a compaction replaces the store's file.
        for index, reset in enumerate([lambda: None, checkpoint, lambda: compact_store(workspace.store, lambda: None)]):
            reset()
            harness.send_records(build_chat_span(f"trace-{index}"))
            assert len(harness.query_rows("from trials")) == index + 1
            assert get_modes(tmp_path) == expected | {"store.tmp": 0o700}
        assert os.umask(0) == 0


def test_closed_workspace_leaves_no_empty_wal(tmp_path):
    for _ in range(2):
        Workspace(tmp_path / "store").close()
        assert get_modes(tmp_path) == dict.fromkeys(("store", "store.cache", "store.lock"), 0o600)
