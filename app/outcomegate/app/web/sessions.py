"""Browser sessions and sign-in links."""

import hmac
import secrets
import time
from dataclasses import dataclass, field

from outcomegate.app.backends.server_context import ServerContext
from outcomegate.core.errors import AccessError

LINK_LIFETIME_SECONDS = 3600
SESSION_LIFETIME_SECONDS = 7 * 86400
_MAX_SESSIONS = 10_000


@dataclass
class BrowserSession:
    """The state of one signed-in browser."""

    token: str
    expires_at: float = field(default_factory=lambda: time.time() + SESSION_LIFETIME_SECONDS)
    csrf_token: str = field(default_factory=secrets.token_urlsafe)
    user_name: str = ""
    """The name last entered in a form."""
    notice: str = ""
    """The result message of the last action, for the next page."""


class SessionStore:
    """The sessions in memory, by id. Not thread-safe: use it on the event loop.

    The cookie has the session id instead of the token, as browsers also send cookies to a host's other ports.
    """

    def __init__(self) -> None:
        self._sessions: dict[str, BrowserSession] = {}

    def create_session(self, token: str) -> str:
        """Return the id of a new session for `token`, evicting the oldest if there are `_MAX_SESSIONS`."""
        if len(self._sessions) >= _MAX_SESSIONS:
            self.delete_session(next(iter(self._sessions)))
        session_id = secrets.token_urlsafe()
        self._sessions[session_id] = BrowserSession(token)
        return session_id

    def find_session(self, session_id: str) -> BrowserSession | None:
        """Return the session `session_id`, or None if it is unknown or has expired."""
        session = self._sessions.get(session_id)
        return session if session and session.expires_at > time.time() else None

    def delete_session(self, session_id: str) -> None:
        """Delete the session `session_id` if it exists."""
        self._sessions.pop(session_id, None)


def build_sign_in_link(server: ServerContext) -> str:
    """Return a URL that signs in to `server` as its administrator. It expires, since it may be written to a log."""
    key = _sign_expiry(server, str(int(time.time()) + LINK_LIFETIME_SECONDS))
    return f"{server.server_info.url}/sign-in?key={key}"


def exchange_sign_in_key(server: ServerContext, key: str) -> str:
    """Return the admin token for the `key` of a sign-in link. Raise an AccessError if it is invalid or has expired."""
    expires_at = key.partition("-")[0]
    is_authentic = hmac.compare_digest(key.encode(), _sign_expiry(server, expires_at).encode())
    if not is_authentic or int(expires_at) < time.time():
        raise AccessError("that link has expired, or is from an earlier run of the server")
    return server.access.admin_token


def _sign_expiry(server: ServerContext, expires_at: str) -> str:
    signature = hmac.new(server.access.local_token.encode(), expires_at.encode(), "sha256").hexdigest()[:32]
    return f"{expires_at}-{signature}"
