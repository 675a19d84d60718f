"""Progress probes, which detect whether a value in the target system changes while a trial is open."""

from collections.abc import Iterator
from datetime import datetime

from outcomegate.app.verification.executor import CheckResult
from outcomegate.app.verification.targets import VerificationTarget, build_trial_scope_query
from outcomegate.app.verification.verdicts import build_verifier_fields
from outcomegate.core.config.loading import Policy
from outcomegate.core.config.verifiers import Verifier
from outcomegate.semconv.evidence import Evidence


class ProgressProbe:
    """Converts the successive observations of `verifier` into progress windows."""

    def __init__(self, verifier: Verifier, policy: Policy) -> None:
        self._policy = policy
        self._base_record = build_verifier_fields(verifier)
        self._state_hashes: dict[str, str] = {}
        self._waiting_trials: set[tuple[str, datetime]] = set()
        max_idle = max(policy.resolve_for_service(service).trials.idle for service in (None, *policy.services))
        self.unfinished_trials_query = f"""
            select trial_id, task_id, variant, service, conversation_id, end_time, completion
            {build_trial_scope_query(verifier)} and completion in ('open', 'waiting')
                and end_time > timezone('UTC', now()) - to_seconds({max_idle.total_seconds()})"""

    def update_trials(
        self, unfinished_trials: list[VerificationTarget], now: datetime
    ) -> tuple[list[VerificationTarget], list[Evidence]]:
        """Return the open trials to probe, and a `waiting` window for each trial that has started to wait.

        `unfinished_trials` are the rows of `unfinished_trials_query`. Trials idle at `now` are skipped.
        """
        recent_trials = [
            trial
            for trial in unfinished_trials
            if now - trial.end_time < self._policy.resolve_for_service(trial.row["service"]).trials.idle
        ]
        open_trials = [trial for trial in recent_trials if trial.row["completion"] == "open"]
        waiting = {(trial.key, trial.end_time) for trial in recent_trials if trial.row["completion"] == "waiting"}
        newly_waiting, self._waiting_trials = waiting - self._waiting_trials, waiting
        self._state_hashes = {
            trial.key: self._state_hashes[trial.key] for trial in open_trials if trial.key in self._state_hashes
        }
        return open_trials, [self._build_window(trial_id, since, "waiting") for trial_id, since in newly_waiting]

    def build_windows(self, results: list[CheckResult[VerificationTarget]]) -> Iterator[Evidence]:
        """Yield a window for each of `results`, except a trial's first value and its first value after a wait."""
        for trial, start_time, observation in results:
            if observation.match_count is None:
                yield self._build_window(trial.key, start_time, "stale", observation.detail)
                continue
            previous_hash = self._state_hashes.get(trial.key)
            self._state_hashes[trial.key] = observation.state_hash
            if previous_hash is not None:
                status = "stalled" if observation.state_hash == previous_hash else "advanced"
                yield self._build_window(trial.key, start_time, status, observation.detail)

    def _build_window(self, trial_id: str, observed_at: datetime, status: str, detail: str | None = None) -> Evidence:
        window = f"{observed_at.isoformat(timespec='milliseconds')}Z"
        return self._base_record | Evidence(
            trial_id=trial_id, window=window, status=status, observed_at=observed_at, detail=detail
        )
