"""Reloads a server's policy, `Workspace.policy`, when its file changes."""

import logging
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from outcomegate.app.runtime.access import AccessControl
from outcomegate.app.runtime.policy_source import find_policy_file, load_policy
from outcomegate.app.runtime.workspace import Workspace
from outcomegate.core.config.loading import Policy
from outcomegate.core.errors import UserError

POLL_SECONDS = 0.25
DEBOUNCE_SECONDS = 0.5
"""How long new content must stay unchanged. A partly written file may be valid, yet lack its privacy rules."""

_log = logging.getLogger(__name__)
_log.setLevel(logging.INFO)


class _Snapshot(NamedTuple):
    file: Path | None
    content: bytes | None = None
    """None if the file cannot be read."""


class PolicyWatcher:
    """Detects changes to the first of `search_paths` that exists. With `is_required`, the first path must exist."""

    def __init__(self, search_paths: Sequence[Path], *, is_required: bool = False) -> None:
        self.reload_requested = threading.Event()
        """Once set, the file is loaded again even if it has not changed."""
        self._search_paths = [path.absolute() for path in search_paths]
        self._file = self._search_paths[0] if is_required else find_policy_file(self._search_paths)
        """The file of the last valid policy."""
        self._is_stream = bool(self._file and self._file.exists() and not self._file.is_file())
        self._snapshot = self._take_snapshot()
        self.initial_policy = load_policy(self._file)

    def load_if_changed(self, current_policy: Policy) -> Policy | None:
        """Return the file's new policy, or None if there is no change. Raises if the new content is invalid."""
        snapshot = self._take_snapshot()
        if self._is_stream or (snapshot == self._snapshot and not self.reload_requested.is_set()):
            return None
        self.reload_requested.clear()
        try:
            result: Policy | Exception = _load_snapshot(snapshot, current_policy)
        except Exception as error:
            result = error
        time.sleep(DEBOUNCE_SECONDS)
        if self._take_snapshot() != snapshot:
            self.reload_requested.set()
            return None
        self._snapshot = snapshot
        if isinstance(result, Exception):
            raise result
        return result

    def confirm_applied(self) -> None:
        """Record that the last loaded file is in effect, so that its deletion is an error."""
        self._file = self._snapshot.file

    def _take_snapshot(self) -> _Snapshot:
        # A deleted file must not fall back to a later search path or to the default policy.
        paths = self._search_paths[: self._search_paths.index(self._file)] if self._file else self._search_paths
        file = find_policy_file(paths) or self._file
        try:
            return _Snapshot(file, file.read_bytes() if file and file.is_file() else None)
        except OSError:
            return _Snapshot(file)


def _load_snapshot(snapshot: _Snapshot, current_policy: Policy) -> Policy:
    if snapshot.file and not snapshot.file.is_file():
        raise UserError(f"{snapshot.file}: the file is missing; restore it, or restart the server")
    if snapshot.content == b"" and (
        current_policy.tokens or current_policy.privacy.has_rules or current_policy.server.require_ingest_token
    ):
        raise UserError(f"{snapshot.file}: the file is empty; to drop the tokens and privacy rules, write a comment")
    return load_policy(snapshot.file)


class PolicyReloader:
    """Applies each new policy to `workspace` and `access`. Without a `watcher`, the policy never changes."""

    def __init__(self, watcher: PolicyWatcher | None, workspace: Workspace, access: AccessControl) -> None:
        self._watcher = watcher
        self._workspace = workspace
        self._access = access
        self._initial_settings = workspace.policy.server
        self._lock = threading.Lock()

    def refresh_policy(self) -> Policy:
        """Return the current policy, after applying any change to its file. It blocks while a change is debounced."""
        if self._watcher:
            with self._lock:
                self._reload_if_changed(self._watcher)
        return self._workspace.policy

    @contextmanager
    def poll_in_background(self) -> Iterator[None]:
        """Refresh the policy every POLL_SECONDS in a thread, until the context exits."""
        stop_event = threading.Event()

        def poll_file() -> None:
            while self._watcher and not stop_event.wait(POLL_SECONDS):
                self.refresh_policy()

        thread = threading.Thread(target=poll_file, name="policy")
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()

    def _reload_if_changed(self, watcher: PolicyWatcher) -> None:
        current_policy = self._workspace.policy
        try:
            if policy := watcher.load_if_changed(current_policy):
                self._apply_policy(policy)
                watcher.confirm_applied()
        except Exception as error:  # Any failure invalidates the policy, so that no gate passes on stale settings.
            message = str(error).encode(errors="replace").decode() or type(error).__name__
            self._workspace.policy = current_policy.with_source(current_policy.source._replace(error=message))
            _log.error("the policy is invalid, and no gate passes until it is corrected: %s", message)

    def _apply_policy(self, policy: Policy) -> None:
        token_callers = self._access.read_tokens(policy)  # Validate first, so that a failure changes nothing.
        self._workspace.apply_policy(policy)
        self._access.apply_policy(policy, token_callers)
        _log.info("reloaded the policy: %s", policy.source.file or "the defaults")
        new_settings, initial_settings = policy.server, self._initial_settings
        if (new_settings.tls_certificate, new_settings.tls_key) != (
            initial_settings.tls_certificate,
            initial_settings.tls_key,
        ):
            _log.warning("server.tls_certificate and server.tls_key take effect only after a restart")
