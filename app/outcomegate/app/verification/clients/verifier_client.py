"""Wraps the client of any verifier type with lazy construction, error handling and secret masking."""

import threading
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from pkgutil import resolve_name

from outcomegate.app.verification.clients.binding import BoundValues, SecretMasker, UnavailableError
from outcomegate.app.verification.clients.protocol import Observation, TargetClient
from outcomegate.app.verification.clients.retry_after import NO_RETRY_TIME, RetryAfterError, append_retry_time
from outcomegate.core.config.verifiers import VERIFIER_TYPES, Verifier
from outcomegate.core.errors import UserError

_MAX_DETAIL_LENGTH = 300


class VerifierClient:
    """The thread-safe client of `verifier`. It connects on first use; relative paths start at `base_directory`."""

    def __init__(self, verifier: Verifier, base_directory: Path, retry_time: datetime | None = None) -> None:
        self.verifier = verifier
        self.timeout_observation = Observation(None, f"timed out after {verifier.timeout.total_seconds():g}s")
        self.retry_time = retry_time or NO_RETRY_TIME
        """The latest `Retry-After` deadline. No check may start before it."""
        self._base_directory = base_directory
        self._masker = SecretMasker()
        self._lock = threading.Lock()
        self._target_client: TargetClient | None = None

    def fetch_observation(self, values: BoundValues) -> Observation:
        """Return the result of one check with `values`. After any error, its `match_count` is None."""
        try:
            observation = self.call_target(lambda client: client.fetch_observation(values))
        except TimeoutError:
            return self.timeout_observation
        except RetryAfterError as error:
            with self._lock:
                self.retry_time = max(self.retry_time, error.retry_time)
            return Observation(None, append_retry_time(str(error), error.retry_time), retry_time=error.retry_time)
        except UnavailableError as error:
            return Observation(None, str(error))
        return replace(observation, detail=self._sanitize_detail(observation.detail))

    def call_target[Result](self, request: Callable[[TargetClient], Result]) -> Result:
        """Return `request(target_client)`. Raises only TimeoutError and UnavailableError, with secrets masked."""
        try:
            return request(self._get_or_create_target_client())
        except TimeoutError:
            sanitized_error: Exception = TimeoutError(self.timeout_observation.detail)
        except RetryAfterError as error:
            sanitized_error = RetryAfterError(self._sanitize_detail(str(error)), error.retry_time)
        except (UnavailableError, UserError, OSError) as error:
            sanitized_error = UnavailableError(self._sanitize_detail(str(error)))
        except Exception as error:  # Database drivers have no common exception class.
            sanitized_error = UnavailableError(self._sanitize_detail(f"{type(error).__name__}: {error}"))
        raise sanitized_error  # Outside the handlers, so that `__context__` retains no secret.

    def close(self) -> None:
        """Close the target client, if one was created."""
        if self._target_client:
            self._target_client.close()

    def _get_or_create_target_client(self) -> TargetClient:
        with self._lock:
            if self._target_client is None:
                client_class = resolve_name(f"{__package__}.{VERIFIER_TYPES[self.verifier.type].client_name}")
                self._target_client = client_class(self.verifier, self._base_directory, self._masker)
            return self._target_client

    def _sanitize_detail(self, detail: str) -> str:
        return self._masker.mask_secrets(detail)[:_MAX_DETAIL_LENGTH].strip()
