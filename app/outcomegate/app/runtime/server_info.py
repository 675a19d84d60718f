"""The `STORE.server` file, by which local commands find a store's server. It is valid only while locked."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from outcomegate.core.atomic_files import write_atomically


class ServerInfo(NamedTuple):
    """The endpoints and tokens of a running server."""

    url: str
    grpc_url: str
    token: str
    """An admin token, generated at each start of the server."""
    pid: int
    ingest_token: str | None = None
    """A token with only the `ingest` scope, for an agent under test. It is also generated at each start."""
    provides_policy: bool = False
    """Whether commands with no policy file use this server's policy. False for a server embedded in a command."""


@contextmanager
def publish_server_info(store_path: Path, server_info: ServerInfo) -> Iterator[None]:
    """Write and lock the file with `server_info` for `store_path`, and delete it on exit."""
    with ExitStack() as cleanup:
        with write_atomically(_get_info_path(store_path)) as file:
            lock_descriptor = os.dup(file.fileno())  # The lock must outlast `file`.
            cleanup.callback(os.close, lock_descriptor)
            fcntl.flock(lock_descriptor, fcntl.LOCK_EX)
            file.write(json.dumps(server_info._asdict()).encode())
        cleanup.callback(_get_info_path(store_path).unlink, missing_ok=True)
        yield


def find_server(store_path: Path) -> ServerInfo | None:
    """Return the info of the server for `store_path`, or None if its file is missing or not locked."""
    try:
        with _get_info_path(store_path).open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return ServerInfo(**json.load(file))
    except FileNotFoundError:
        pass
    return None


def _get_info_path(store_path: Path) -> Path:
    return Path(f"{store_path}.server")
