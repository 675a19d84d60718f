"""Opens the backend that a command's options select: a store, a server or a set of exports."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from outcomegate.app.cli.output import print_status
from outcomegate.core.errors import UserError

if TYPE_CHECKING:
    from outcomegate.app.backends import Backend


@contextmanager
def connect_backend(
    db: Path | None,
    config: Path | None,
    url: str | None,
    *,
    create: bool = False,
    exports: list[str] | None = None,
    engine: str = "duckdb",
) -> Iterator[Backend]:
    """Yield the backend for `--db`, `--config` and `--url`, or for the `exports` of `--from`, queried by `engine`.

    With `create`, a store that does not exist is created.
    """
    from outcomegate.app.backends.connect import Target, open_backend

    target = Target(db, config, url)
    if not exports:
        if engine == "ray":
            raise UserError("--engine ray reads exports: pass --from")
        with open_backend(target, create=create) as backend:
            yield backend
        return
    if db or url:
        raise UserError(f"--from reads exports instead of a store: omit {'--db' if db else '--url'}")
    from outcomegate.app.distributed.export_backend import open_exports
    from outcomegate.app.distributed.ray_scheduler import open_ray_scheduler
    from outcomegate.app.exports.load import list_export_files

    policy, files = target.policy, list_export_files(exports, print_status)
    with (
        open_ray_scheduler(print_status) if engine == "ray" else nullcontext() as scheduler,
        open_exports(files, policy, scheduler) as backend,
    ):
        yield backend
