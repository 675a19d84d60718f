"""Authentication, authorization and rate limiting of a server's requests."""

import hmac
import os
import secrets
import threading
import time
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import sha256
from ipaddress import ip_address
from pathlib import Path

from outcomegate.core.config.secrets import expand_variables
from outcomegate.core.config.server_settings import ADMIN_TOKEN_NAME, Scope, ServerSettings
from outcomegate.core.errors import AccessError, BusyError, ForbiddenError, RateLimitError, UserError
from outcomegate.core.secret_files import load_or_create_secret

MIN_SECRET_LENGTH = 16


class TokenBucket:
    """A rate limiter whose capacity is `requests_per_second` requests, and at least one."""

    def __init__(self, requests_per_second: float) -> None:
        self.requests_per_second = requests_per_second
        self._capacity = self._available = max(requests_per_second, 1)
        self._refill_time = time.monotonic()
        self._lock = threading.Lock()

    def try_acquire(self) -> bool:
        """Consume one request and return True, or return False if the bucket is empty."""
        with self._lock:
            now = time.monotonic()
            self._available = min(
                self._capacity, self._available + (now - self._refill_time) * self.requests_per_second
            )
            self._refill_time = now
            is_acquired = self._available >= 1
            self._available -= is_acquired
            return is_acquired


@dataclass(frozen=True)
class Caller:
    """The identity and permissions of a token."""

    name: str
    scopes: Collection[Scope]
    service: str | None = None
    """The only service whose telemetry it may send."""
    rate_limiter: TokenBucket | None = None

    def has_scope(self, scope: Scope) -> bool:
        """Return whether the caller has `scope`. The scope `admin` includes all others."""
        return scope in self.scopes or "admin" in self.scopes


_ADMIN = Caller(ADMIN_TOKEN_NAME, ["admin"])
_ANONYMOUS_EXPORTER = Caller("", ["ingest"])


class AccessControl:
    """The tokens of the server that listens on `host` for the store at `store_path`."""

    def __init__(self, store_path: Path, host: str, policy: ServerSettings) -> None:
        environment_token = os.environ.get("OUTCOMEGATE_TOKEN", "").strip()
        self.token_file = None if environment_token else Path(f"{store_path}.token")
        """The file of the admin token, or None if OUTCOMEGATE_TOKEN sets it."""
        self.admin_token = load_or_create_secret(self.token_file) if self.token_file else environment_token
        self._is_loopback = ip_address(host).is_loopback
        self._callers = {_hash_secret(self.admin_token): _ADMIN}
        self.local_token = self.issue_token(_ADMIN)
        self.apply_policy(policy, self.read_tokens(policy))

    def read_tokens(self, policy: ServerSettings) -> dict[bytes, Caller]:
        """Return the callers of `policy.tokens` by secret hash. Raise UserError if a secret is invalid or duplicate."""
        callers: dict[bytes, Caller] = {}
        for token in policy.tokens:
            secret = expand_variables(token.secret, f"the token {token.name!r}").strip()
            if len(secret) < MIN_SECRET_LENGTH or not (secret.isascii() and secret.isprintable()):
                raise UserError(
                    f"the secret of the token {token.name!r} must have {MIN_SECRET_LENGTH} or more ASCII characters"
                )
            if existing_caller := (self._callers | callers).get(_hash_secret(secret)):
                raise UserError(f"the tokens {existing_caller.name!r} and {token.name!r} have the same secret")
            rate_limiter = TokenBucket(token.requests_per_second) if token.requests_per_second else None
            callers[_hash_secret(secret)] = Caller(token.name, token.scopes, token.service, rate_limiter)
        return callers

    def apply_policy(self, policy: ServerSettings, token_callers: dict[bytes, Caller]) -> None:
        """Replace the previous policy's tokens with `token_callers`. The admin token and issued tokens stay valid."""
        self._token_callers = token_callers
        self.ingest_is_open = self._is_loopback and not policy.server.require_ingest_token

    def issue_token(self, caller: Caller) -> str:
        """Return a new token for `caller`, valid until the server stops."""
        secret = secrets.token_urlsafe(32)
        self._callers = self._callers | {_hash_secret(secret): caller}
        return secret

    def authorize(self, scope: Scope, authorization: str | None, *, is_cross_site: bool = False) -> Caller:
        """Return the caller in the `authorization` header, or raise if it lacks `scope` or exceeds its rate limit."""
        caller = self._find_caller(authorization)
        if scope == "ingest" and self.ingest_is_open and not (caller and caller.has_scope(scope)):
            if is_cross_site:
                raise AccessError(
                    "a request whose Origin or Host is not loopback requires a token with the scope ingest"
                )
            return _ANONYMOUS_EXPORTER
        if _parse_bearer_token(authorization) is None:
            raise AccessError("a token is required: send `Authorization: Bearer TOKEN`, or set OUTCOMEGATE_TOKEN")
        if caller is None:
            raise AccessError("the token is not valid for this server")
        if not caller.has_scope(scope):
            raise ForbiddenError(f"the token {caller.name!r} lacks the scope {scope!r}")
        if caller.rate_limiter and not caller.rate_limiter.try_acquire():
            limit = caller.rate_limiter.requests_per_second
            # Older exporters drop a batch on a 429; all exporters retry on a 503.
            error_class = BusyError if scope == "ingest" else RateLimitError
            raise error_class(f"the token {caller.name!r} exceeds its limit of requests_per_second = {limit:g}")
        return caller

    def has_valid_token(self, authorization: str | None) -> bool:
        """Return whether the `authorization` header contains a valid token of any scope."""
        return self._find_caller(authorization) is not None

    def _find_caller(self, authorization: str | None) -> Caller | None:
        secret = _parse_bearer_token(authorization)
        if secret is None:
            return None
        secret_hash = _hash_secret(secret)
        callers = self._callers | self._token_callers
        matches = [caller for caller_hash, caller in callers.items() if hmac.compare_digest(secret_hash, caller_hash)]
        return matches[0] if matches else None


def _parse_bearer_token(authorization: str | None) -> str | None:
    scheme, _, secret = (authorization or "").strip().partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


def _hash_secret(secret: str) -> bytes:
    return sha256(secret.encode(errors="replace")).digest()
