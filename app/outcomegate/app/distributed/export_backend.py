"""`--from`: exports, read as if one store had received all that they contain."""

import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from outcomegate.app.backends import Backend
from outcomegate.app.backends.local import LocalBackend
from outcomegate.app.distributed.plan import PartitionedResults, Scheduler
from outcomegate.app.distributed.session import ResultLoader
from outcomegate.app.exports.load import load_files
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.collector.parquet.reading import ExportFile
from outcomegate.core.config.loading import Policy


@contextmanager
def open_exports(files: list[ExportFile], policy: Policy, scheduler: Scheduler | None = None) -> Iterator[Backend]:
    """Yield a backend on a temporary store that has all rows of `files`, or the results of `scheduler` on them."""
    with (
        tempfile.TemporaryDirectory(prefix="outcomegate-") as directory,
        closing(Workspace(Path(directory, "exports.duckdb"), Policy(limits=policy.limits))) as workspace,
    ):
        with workspace.store.connect() as connection:
            connection.execute("pragma disable_checkpoint_on_shutdown")  # Its files are discarded.
        backend = LocalBackend(workspace, policy.to_analysis_policy())
        if scheduler:
            results = PartitionedResults(scheduler, files, backend.policy)
            workspace.analyzer.session_factory = ResultLoader(backend, files, results).create_session
        else:
            load_files(backend, files)
        yield backend
