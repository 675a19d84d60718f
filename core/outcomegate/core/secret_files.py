"""Creates owner-only files, and persists a random secret in one."""

import fcntl
import os
import secrets
from pathlib import Path

OWNER_ONLY = 0o600


def open_owner_only(path: str, flags: int) -> int:
    """Return a file descriptor for `path`. As the `opener` of `open`, it makes a new file owner-only."""
    return os.open(path, flags, OWNER_ONLY)


def load_or_create_secret(path: Path) -> str:
    """Return the secret in `path`, generating it first if the file is missing or empty."""
    with open(path, "a+", opener=open_owner_only) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        if not (secret := file.read().strip()):
            secret = secrets.token_hex(32)
            print(secret, file=file, flush=True)
            os.fsync(file.fileno())
        return secret
