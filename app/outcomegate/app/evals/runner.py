"""Schedules the trials of a run, enforces usage limits and stores the results.

A query after a write refreshes the cache, which is slow. Telemetry is therefore polled for many trials in one query:
as often as a usage limit or a verifier requires, and otherwise every _BATCH_POLL_INTERVAL_SECONDS.
"""

import threading
import time
from collections import Counter, deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from itertools import batched
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from outcomegate.app.backends import Backend
from outcomegate.app.backends.connect import Target
from outcomegate.app.evals.attempt import Attempt, RunContext
from outcomegate.app.evals.display import print_status, show_progress
from outcomegate.app.evals.environment import EnvironmentBuilder
from outcomegate.app.evals.journal import Trial, TrialStage, open_journal
from outcomegate.app.evals.operations import OBSERVE, RUN_REPORT, TelemetryRequest
from outcomegate.app.evals.plan import Plan
from outcomegate.app.evals.receiver import StartServer, open_receiver
from outcomegate.app.evals.scoring.run_report import RunReport, RunSummary
from outcomegate.app.evals.scoring.trial_ids import RUN_ID_PREFIX, build_environment_name, build_trial_prefix
from outcomegate.app.evals.scoring.usage import TrialTelemetry, Usage
from outcomegate.app.evals.trial_writer import apply_telemetry, build_evidence, build_root_span
from outcomegate.app.evals.working_directory import remove_tree
from outcomegate.app.runtime.output_files import RUNS_SUFFIX, SIDE_FILE_SUFFIXES, check_outside_store
from outcomegate.app.verification.operations import VERIFY, VerifyRequest
from outcomegate.app.verification.runner import run_verifiers
from outcomegate.collector.evidence.records import build_evidence_table
from outcomegate.collector.otlp.signals import TRACES
from outcomegate.core.config.loading import Policy
from outcomegate.core.errors import UserError
from outcomegate.core.formatting import pluralize

_ATTEMPT_WAIT_SECONDS = 0.1
_LIMIT_POLL_INTERVAL_SECONDS = 0.5
_BATCH_POLL_INTERVAL_SECONDS = 10
_MAX_TRIALS_PER_REQUEST = 200


def run_plan(
    plan: Plan, target: Target, runs_directory: Path | None, interrupt_event: threading.Event, start_server: StartServer
) -> RunReport:
    """Execute `plan` against the store of `target`, and return the run's report.

    The run's files go in `runs_directory`, by default beside the store. Setting `interrupt_event` stops the run with
    a UserError.
    """
    policy = target.policy
    plan.validate_settings(policy)
    if runs_directory:
        check_outside_store(runs_directory, target.store_path, set(SIDE_FILE_SUFFIXES) - {RUNS_SUFFIX})
    runs_directory = (runs_directory or Path(f"{target.store_path}{RUNS_SUFFIX}")).resolve()
    private_paths = [target.store_path, runs_directory]
    if policy.tokens and target.policy_file:
        private_paths.append(target.policy_file.resolve())
    with open_receiver(target, start_server) as receiver:
        _validate_baseline(plan, receiver.backend)
        environment_builder = EnvironmentBuilder(plan, receiver, target)
        local_store = None if target.server_url else target.store_path
        with open_journal(runs_directory, plan.variant, plan.fingerprint, local_store, resume=plan.resume) as journal:
            trials = pluralize(plan.trial_count, "trial")
            print_status(f"{trials} of {plan.variant}; transcripts and diffs: {journal.directory}")
            for warning in plan.collect_warnings(policy):
                print_status(f"warning: {warning}")
            if names := ", ".join(environment_builder.withheld_variables):
                print_status(f"Variables withheld from the agent, as they contain a token or the judge's key: {names}")
            context = RunContext(plan, journal, environment_builder, private_paths, interrupt_event)
            scheduler = _Scheduler(context, receiver.backend, policy, verifies_on_server=target.verifies_on_server)
            scheduler.run_trials()
            if interrupt_event.is_set():
                raise UserError("the run was interrupted: repeat the command with --resume to finish it")
            return receiver.backend.run_operation(RUN_REPORT, scheduler.build_summary())


def _validate_baseline(plan: Plan, backend: Backend) -> None:
    if plan.baseline is None:
        return
    query = """
        select distinct variant from trials
        where starts_with(trial_id, $prefix) and environment in (select unnest($environments)) order by all"""
    environments = sorted({build_environment_name(plan.environment, task.kind) for task in plan.tasks})
    variants = backend.run_sql(query, {"prefix": RUN_ID_PREFIX, "environments": environments})["variant"].to_pylist()
    if plan.baseline not in variants:
        hint = f"; it has runs of {', '.join(variants[:20])}" if variants else ""
        raise UserError(f"the store has no run of the baseline {plan.baseline!r} in {' or '.join(environments)}{hint}")


class _Scheduler:
    """Submits attempts to a thread pool, and does all reads and writes of the store on the calling thread."""

    def __init__(self, context: RunContext, backend: Backend, policy: Policy, *, verifies_on_server: bool) -> None:
        self._context = context
        self._plan = context.plan
        self._backend = backend
        self._policy = policy
        self._verifies_on_server = verifies_on_server
        self._has_verifiers = verifies_on_server or bool(policy.verifiers)
        self._tasks = {task.id: task for task in context.plan.tasks}
        saved_trials = context.journal.load_trials()
        self._trials = {trial.id: trial for trial in saved_trials}
        self._usage_by_trial = {trial.id: trial.usage for trial in saved_trials if trial.usage}
        self._service = self._plan.service or next((trial.service for trial in saved_trials if trial.service), None)
        self._running_attempts: dict[Future[None], Attempt] = {}
        self._unstored_trials = self._select_trials("graded")
        self._last_poll_time = time.monotonic()
        self._halt_reason: str | None = None

    def run_trials(self) -> None:
        """Complete the trials that an earlier process left unfinished, then execute and store the remaining ones."""
        self._store_trials(self._select_trials("concluded"))
        self._finalize_interrupted_trials()
        if self._unstored_trials:
            self._poll_telemetry()
        self._enforce_run_limit()
        ungraded, unstarted = deque(self._select_trials("ran")), self._create_unstarted_trials()
        completed_count = max(self._plan.trial_count - len(ungraded) - len(unstarted), 0)
        if self._plan.resume:
            print_status(f"Resuming after {pluralize(completed_count + len(ungraded), 'finished trial')}")
        with (
            ThreadPoolExecutor(self._plan.jobs) as pool,
            show_progress(self._plan.trial_count, completed_count) as print_trial,
        ):
            try:
                self._submit_attempts(pool, ungraded, unstarted)
                while self._running_attempts:
                    graded_trials = self._wait_for_attempts()
                    for trial in graded_trials:
                        print_trial(trial)
                    if self._should_poll(bool(graded_trials)):
                        self._poll_telemetry()
                    self._submit_attempts(pool, ungraded, unstarted)
            except BaseException:
                self._context.interrupt_event.set()
                raise
        self._finalize_run()

    def build_summary(self) -> RunSummary:
        """Return the report's inputs that are not in the store."""
        plan, trials = self._plan, self._trials.values()
        return RunSummary(
            run_id=self._context.journal.run.id,
            environment=plan.environment,
            baseline=plan.baseline,
            kinds=sorted({task.kind for task in plan.tasks}),
            case_ids=[task.id for task in plan.tasks if not task.is_trigger],
            skills=list(dict.fromkeys(skill for task in plan.tasks for skill in task.skills)),
            routings=[trial.routing for trial in trials if trial.routing and trial.ending != "interrupted"],
            judge_calls=[call for trial in trials for call in trial.judge_calls],
            planned_trials=plan.trial_count,
            halted=self._halt_reason,
        )

    def _select_trials(self, stage: TrialStage) -> list[Trial]:
        return [trial for trial in self._trials.values() if trial.stage == stage]

    def _create_unstarted_trials(self) -> deque[Trial]:
        """Return the remaining trials, ordered by `repeat` so that a halted run has sampled every task."""
        previous_trials = [trial for trial in self._trials.values() if trial.stage != "started"]
        finished_keys = {(trial.task_id, trial.repeat) for trial in previous_trials if trial.ending != "interrupted"}
        attempt_counts = Counter((trial.task_id, trial.repeat) for trial in previous_trials)
        planned = [(task, repeat) for task in self._plan.tasks for repeat in range(1, task.runs + 1)]
        journal = self._context.journal
        return deque(
            Trial(
                id=journal.build_trial_id(task, repeat, attempt_counts[task.id, repeat]), task_id=task.id, repeat=repeat
            )
            for task, repeat in sorted(planned, key=lambda pair: pair[1])
            if (task.id, repeat) not in finished_keys
        )

    def _submit_attempts(self, pool: ThreadPoolExecutor, ungraded: deque[Trial], unstarted: deque[Trial]) -> None:
        """Fill the idle workers of `pool`. A halted run takes trials only from `ungraded`."""
        while len(self._running_attempts) < self._plan.jobs and not self._context.interrupt_event.is_set():
            if not (queue := ungraded or (None if self._halt_reason else unstarted)):
                return
            trial = queue.popleft()
            self._trials[trial.id] = trial
            trial.start_ns = trial.start_ns or time.time_ns()
            attempt = Attempt(self._context, self._tasks[trial.task_id], trial)
            self._running_attempts[pool.submit(attempt.execute_trial)] = attempt

    def _wait_for_attempts(self) -> list[Trial]:
        """Wait briefly for an attempt to finish, and return the newly graded trials."""
        graded_trials = []
        for future in wait(self._running_attempts, _ATTEMPT_WAIT_SECONDS, FIRST_COMPLETED).done:
            trial = self._running_attempts.pop(future).trial
            future.result()
            if trial.stage == "graded":
                graded_trials.append(trial)
        self._unstored_trials += graded_trials
        return graded_trials

    def _should_poll(self, has_new_grades: bool) -> bool:
        now = time.monotonic()
        if has_new_grades and (self._plan.usage_limit or self._has_verifiers):
            return True
        for attempt in self._running_attempts.values():
            start_time, has_limit = attempt.agent_start_time, attempt.task.usage_limit or self._plan.usage_limit
            if has_limit and start_time and now - max(start_time, self._last_poll_time) >= _LIMIT_POLL_INTERVAL_SECONDS:
                return True
        return bool(self._unstored_trials) and now - self._last_poll_time >= _BATCH_POLL_INTERVAL_SECONDS

    def _poll_telemetry(self, *, is_final: bool = False) -> None:
        """Enforce the usage limits, and store and verify the graded trials whose telemetry is complete."""
        poll_time_ns = time.time_ns()
        attempts = self._running_attempts.values()
        telemetry = self._fetch_telemetry([*self._unstored_trials, *(attempt.trial for attempt in attempts)])
        for attempt in attempts:
            if usage := telemetry.get(attempt.trial.id):
                attempt.stop_reason = attempt.stop_reason or attempt.task.usage_limit.describe_violation([usage])
        self._enforce_run_limit()
        ready_trials = [
            trial
            for trial in self._unstored_trials
            if self._is_ready_to_store(trial, telemetry.get(trial.id), poll_time_ns, is_final)
        ]
        self._finalize_trials(ready_trials, telemetry)
        self._unstored_trials = [trial for trial in self._unstored_trials if trial.stage != "stored"]
        # Verify now, before the next trial modifies the target system.
        for trial in ready_trials:
            if self._has_verifiers and not trial.routing:
                self._run_verifiers(trial.id)
        self._last_poll_time = time.monotonic()

    def _fetch_telemetry(self, trials: list[Trial]) -> dict[str, TrialTelemetry]:
        if not trials:
            return {}
        by_trial = self._backend.run_operation(OBSERVE, TelemetryRequest(ids=[trial.id for trial in trials])).by_trial
        for trial_id, telemetry in by_trial.items():
            self._usage_by_trial[trial_id] = telemetry.to_usage()
            self._service = self._service or telemetry.service or None
        return by_trial

    def _enforce_run_limit(self) -> None:
        """Start no more trials once the run's limit is reached, and stop the running ones once it is exceeded."""
        limit, usages = self._plan.usage_limit, self._usage_by_trial.values()
        if violation := limit.describe_violation(usages, inclusive=True):
            self._halt_reason = f"the run {violation}"
        elif limit.cost_usd is not None and any(usage.lacks_prices for usage in usages):
            self._halt_reason = "a model has no price, so --max-cost-usd cannot be enforced: add it under [[prices]]"
        if violation := limit.describe_violation(usages):
            for attempt in self._running_attempts.values():
                attempt.stop_reason = attempt.stop_reason or f"the run {violation}"

    def _is_ready_to_store(
        self, trial: Trial, telemetry: TrialTelemetry | None, poll_time_ns: int, is_final: bool
    ) -> bool:
        """Return whether to stop waiting for late spans of `trial`, and for the agent's service name."""
        task = self._tasks[trial.task_id]
        is_past_deadline = poll_time_ns >= self._compute_span_deadline_ns(trial)
        if self._has_verifiers and trial.ending == "declared" and not task.is_trigger:
            return True
        if telemetry is None:
            return is_past_deadline and (is_final or bool(self._usage_by_trial))
        return is_past_deadline or not (telemetry.is_open or task.is_graded_by_telemetry)

    def _compute_span_deadline_ns(self, trial: Trial) -> int:
        return trial.end_ns + (0 if trial.ending == "unprepared" else round(self._plan.wait_seconds * 1e9))

    def _finalize_trials(self, trials: list[Trial], telemetry: dict[str, TrialTelemetry]) -> None:
        for trial in trials:
            task = self._tasks[trial.task_id]
            apply_telemetry(task, trial, telemetry.get(trial.id), agent_has_telemetry=bool(self._usage_by_trial))
            self._context.journal.save_trial(trial)
        self._store_trials(trials)

    def _store_trials(self, trials: list[Trial]) -> None:
        """Write the root span and the evidence of each trial. Idempotent, so a resumed run may write them again."""
        service = self._service or self._context.environment_builder.default_service
        for batch in batched(trials, _MAX_TRIALS_PER_REQUEST, strict=False):
            spans = [build_root_span(self._context, self._tasks[trial.task_id], trial, service) for trial in batch]
            self._backend.ingest_requests(
                [(TRACES, ExportTraceServiceRequest(resource_spans=spans).SerializeToString())]
            )
            records = (
                (trial.id, record) for trial in batch for record in build_evidence(self._tasks[trial.task_id], trial)
            )
            self._backend.add_evidence(build_evidence_table(records))
            for trial in batch:
                trial.stage = "stored"
                self._context.journal.save_trial(trial)

    def _finalize_interrupted_trials(self) -> None:
        """Store each interrupted trial that sent telemetry, to retain its cost. The ids of the others are reused."""
        interrupted_trials = self._select_trials("started")
        telemetry = self._fetch_telemetry(interrupted_trials)
        for trial in interrupted_trials:
            trial.ending, trial.reason = "interrupted", "the run was interrupted"
            if trial.root:
                remove_tree(trial.root)
        self._finalize_trials([trial for trial in interrupted_trials if trial.id in telemetry], telemetry)

    def _finalize_run(self) -> None:
        self._finalize_interrupted_trials()
        while self._unstored_trials:
            if all(self._tasks[trial.task_id].is_graded_by_telemetry for trial in self._unstored_trials):
                self._wait_for_late_spans()
            self._poll_telemetry(is_final=True)
            self._wait_for_late_spans()
        if self._has_verifiers and not self._context.interrupt_event.is_set():
            self._run_verifiers(build_trial_prefix(self._context.journal.run.id, "case"))
        if unenforced_count := sum(map(self._has_unenforceable_limit, self._trials.values())):
            trials = pluralize(unenforced_count, "trial")
            print_status(f"warning: the usage or price of {trials} is unknown, so usage limits could not be enforced")

    def _has_unenforceable_limit(self, trial: Trial) -> bool:
        limits = self._plan.usage_limit, self._tasks[trial.task_id].usage_limit
        return trial.ending == "declared" and not all(limit.is_enforceable(trial.usage or Usage()) for limit in limits)

    def _wait_for_late_spans(self) -> None:
        deadline_ns = max(map(self._compute_span_deadline_ns, self._unstored_trials), default=0)
        time.sleep(min(max(deadline_ns - time.time_ns(), 0) / 1e9, self._plan.wait_seconds))

    def _run_verifiers(self, trial_prefix: str) -> None:
        if self._verifies_on_server:
            self._backend.run_operation(VERIFY, VerifyRequest(trial_prefix=trial_prefix))
        else:
            run_verifiers(
                self._backend, self._policy, trial_prefix=trial_prefix, stop_event=self._context.interrupt_event
            )
