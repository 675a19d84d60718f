"""`GET /metrics`, in the Prometheus text format. A metric whose value is unknown has no sample."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import product
from operator import attrgetter
from typing import Any, get_args

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from outcomegate.analyzer.gate.report import VariantReport, Verdict
from outcomegate.app.backends.server_context import ServerContext
from outcomegate.app.runtime.cross_site import has_public_host, is_cross_site
from outcomegate.app.runtime.policy_source import add_policy_error
from outcomegate.app.scheduling.records import fetch_rows, load_issued_report
from outcomegate.app.scheduling.recurring_jobs import RUNNING_JOBS
from outcomegate.collector.otlp.signals import LOGS, METRICS, TRACES
from outcomegate.collector.pipeline.ingest import MAX_QUEUED_BYTES

Samples = Mapping[Any, float | None]
"""Sample values by label value, or by a tuple of label values if the metric does not have exactly one label."""

_SIGNAL_NAMES = [signal.name for signal in (TRACES, LOGS, METRICS)]
_VARIANT_LABELS = "schedule service environment variant"
_VARIANT_METRICS = {
    "trials": ("trials", "Trials in the window."),
    "verified_ratio": ("outcomes.verified_rate", "Verified outcomes over the trials checked or abandoned."),
    "unverified_completions": ("completions.unverified", "Declared completions with no verified or failed outcome."),
    "false_success_ratio": ("false_success_rate", "Declared completions that failed, over all that were declared."),
    "unknown_effects": ("effects.unknown", "Effects whose status is unknown."),
    "duplicate_effects": ("effects.duplicate", "Duplicate applications of effects."),
    "effect_integrity_ratio": ("effects.integrity", "Verified effects over all that were attempted."),
    "progress_ratio": ("progress.rate", "Progress windows that advanced, over the active ones."),
    "quality": ("quality.mean", "The mean score of the graded trials."),
    "cost_per_run_usd": ("cost.per_run_usd", "Mean cost of the trials with complete cost."),
    "cost_per_verified_outcome_usd": ("cost.per_verified_outcome_usd", "Based on the trials with complete cost."),
    "cost_coverage_ratio": ("cost.coverage", "Trials with complete cost over all trials."),
}
_TOKEN_REQUIRED_COMMENT = b"# The outcomegate_gate_* metrics require a token with the scope read.\n"


@dataclass(frozen=True)
class _StaticCollector:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def build_routes(context: ServerContext) -> list[BaseRoute]:
    """Return the route of `/metrics`."""
    return [Route("/metrics", partial(_render_metrics, context, ProcessCollector(registry=None)))]


def _render_metrics(context: ServerContext, process_collector: ProcessCollector, request: Request) -> Response:
    """If ingest requires no token, neither do the server metrics. The gate metrics always require `read`."""
    authorization = request.headers.get("authorization")
    # A browser sends no Origin with a GET after DNS rebinding, so a public Host also requires a token.
    is_local = not is_cross_site(request.headers) and not has_public_host(request.headers)
    is_anonymous = authorization is None and context.access.ingest_is_open and is_local
    if not is_anonymous:
        context.access.authorize("read", authorization)
    context.reloader.refresh_policy()
    families = [
        *process_collector.collect(),
        _build_policy_metric(context),
        *_build_ingest_metrics(context),
        *_build_verifier_metrics(context),
        *_build_job_metrics(context),
        *_build_delivery_metrics(context),
    ]
    gate_metrics = (
        _TOKEN_REQUIRED_COMMENT if is_anonymous else generate_latest(_StaticCollector(_build_gate_metrics(context)))
    )
    return Response(generate_latest(_StaticCollector(families)) + gate_metrics, media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _build_policy_metric(context: ServerContext) -> Metric:
    is_valid = context.policy.source.error is None
    return _build_gauge("policy_valid", "0 while the policy file cannot be loaded.", "", {(): is_valid})


def _build_ingest_metrics(context: ServerContext) -> Iterator[Metric]:
    ingest = context.workspace.ingest
    item_counts = _build_zero_samples(_SIGNAL_NAMES, ("stored", "repeated", "rejected")) | dict(ingest.item_counts)
    error_counts = _build_zero_samples(_SIGNAL_NAMES, (400, 401, 403, 413, 415, 503)) | dict(ingest.error_counts)
    yield _build_counter("ingest_items", "Spans, log records and metric points.", "signal result", item_counts)
    yield _build_counter("ingest_refusals", "Rejected OTLP requests, by HTTP status code.", "signal code", error_counts)
    yield _build_gauge("ingest_queue_bytes", "Bytes of requests queued for commit.", "", {(): ingest.queued_bytes})
    yield _build_gauge(
        "ingest_queue_limit_bytes", "Queue size above which requests get 503.", "", {(): MAX_QUEUED_BYTES}
    )
    yield _build_gauge(
        "store_bytes", "The size of the store's file.", "", {(): context.workspace.store.path.stat().st_size}
    )


def _build_verifier_metrics(context: ServerContext) -> Iterator[Metric]:
    names = [verifier.name for verifier in context.policy.verifiers]
    state = context.workspace.verifier_state
    check_counts = _build_zero_samples(names, ("verified", "failed", "unavailable")) | dict(state.get_check_counts())
    pass_times = {name: state.last_pass_times.get(name) for name in names}
    yield _build_counter("verifier_looks", "Verifier checks, by resulting status.", "verifier status", check_counts)
    yield _build_gauge(
        "verifier_last_pass_timestamp_seconds", "When the verifier last completed a pass.", "verifier", pass_times
    )


def _build_job_metrics(context: ServerContext) -> Iterator[Metric]:
    jobs = [job for job in list(RUNNING_JOBS) if job.store is context.workspace.store]
    scheduled_times = {job.name: job.scheduled_at.timestamp() for job in jobs if job.scheduled_at}
    yield _build_gauge(
        "job_due_timestamp_seconds", "Scheduled time of the job's next unfinished run.", "name", scheduled_times
    )
    yield _build_counter(
        "job_failures", "Runs of a scheduled job that failed.", "name", {job.name: job.failure_count for job in jobs}
    )


def _build_delivery_metrics(context: ServerContext) -> Iterator[Metric]:
    query = """
        select schedule, target, status, count(*) as attempt_count, epoch(min(issued_at)) as min_issue_time
        from delivery_attempts join issued_reports using (report_id)
        group by all"""
    rows = {(row["schedule"], row["target"], row["status"]): row for row in fetch_rows(context.workspace.store, query)}
    channels = [(schedule.name, target) for schedule in context.policy.schedules for target in schedule.targets]
    attempt_keys = [(*channel, status) for channel in channels for status in ("delivered", "failed", "abandoned")]
    attempts = {key: rows.get(key, {}).get("attempt_count", 0) for key in attempt_keys}
    pending = {channel: rows.get((*channel, "pending"), {}) for channel in channels}
    pending_counts = {channel: row.get("attempt_count", 0) for channel, row in pending.items()}
    oldest_issue_times = {channel: row.get("min_issue_time") for channel, row in pending.items()}
    yield _build_counter("delivery_attempts", "Attempts to deliver a report.", "schedule target status", attempts)
    yield _build_gauge("deliveries_pending", "Reports that await delivery.", "schedule target", pending_counts)
    yield _build_gauge(
        "oldest_pending_timestamp_seconds",
        "When the oldest undelivered report was issued.",
        "schedule target",
        oldest_issue_times,
    )


def _build_gate_metrics(context: ServerContext) -> Iterator[Metric]:
    """Yield the metrics of the last issued report of each schedule."""
    store, names = context.workspace.store, {schedule.name for schedule in context.policy.schedules}
    latest = fetch_rows(store, "select schedule, max(scheduled_for) as scheduled_for from issued_reports group by all")
    reports = {row["schedule"]: load_issued_report(store, **row) for row in latest if row["schedule"] in names}
    if error := context.policy.source.error:
        for report in reports.values():
            add_policy_error(report, error)
    rows: dict[tuple[str, ...], VariantReport] = {
        (name, row.service or "", row.environment or "", row.variant): row
        for name, report in reports.items()
        for row in report.variants
    }
    verdicts = get_args(Verdict)
    report_verdicts = {
        (name, verdict): report.verdict == verdict for name, report in reports.items() for verdict in verdicts
    }
    variant_verdicts = {
        (*key, verdict): row.verdict == verdict
        for key, row in rows.items()
        if row.affects_verdict
        for verdict in verdicts
    }
    issue_times = {name: report.issued_at.timestamp() for name, report in reports.items()}
    unmatched_counts = {name: report.unmatched_evidence for name, report in reports.items()}
    revised_counts = {
        name: sum(window.now == "fail" for window in report.revised_windows) for name, report in reports.items()
    }
    yield _build_gauge(
        "gate_verdict", "1 for the last report's verdict, 0 for the others.", "schedule verdict", report_verdicts
    )
    yield _build_gauge("gate_issued_timestamp_seconds", "When the last report was issued.", "schedule", issue_times)
    yield _build_gauge("gate_unmatched_evidence", "Evidence records that match no trial.", "schedule", unmatched_counts)
    yield _build_gauge(
        "gate_windows_revised_to_fail",
        "Earlier windows that the last report revised to fail.",
        "schedule",
        revised_counts,
    )
    yield _build_gauge(
        "gate_variant_verdict",
        "1 for a gated variant's verdict, 0 for the others.",
        f"{_VARIANT_LABELS} verdict",
        variant_verdicts,
    )
    for name, (field, description) in _VARIANT_METRICS.items():
        yield _build_gauge(
            f"gate_{name}", description, _VARIANT_LABELS, {key: attrgetter(field)(row) for key, row in rows.items()}
        )
    yield from _build_check_metrics(rows)


def _build_check_metrics(rows: Mapping[tuple[str, ...], VariantReport]) -> Iterator[Metric]:
    """Yield the status, value and limit of every check of `rows`, which are keyed by their label values."""
    checks = {(*key, check.name): check for key, row in rows.items() for check in row.checks}
    labels = f"{_VARIANT_LABELS} check"
    statuses = {(*key, status): check.status == status for key, check in checks.items() for status in get_args(Verdict)}
    values = {key: check.value for key, check in checks.items()}
    limits = {key: check.limit for key, check in checks.items()}
    yield _build_gauge("gate_check_status", "1 for the check's status, 0 for the others.", f"{labels} status", statuses)
    yield _build_gauge("gate_check_value", "The value that the check measured.", labels, values)
    yield _build_gauge("gate_check_limit", "The limit of the check, in the unit of its value.", labels, limits)


def _build_zero_samples(*label_values: Iterable[object]) -> dict[Any, int]:
    """Return 0 for each combination of `label_values`. Prometheus misses the increase of a counter that starts at 1."""
    return dict.fromkeys(product(*label_values), 0)


def _build_family(
    family_class: type[CounterMetricFamily | GaugeMetricFamily],
    name: str,
    description: str,
    labels: str,
    samples: Samples,
) -> Metric:
    """Return the metric `outcomegate_{name}` without samples that are None. `labels` is space-separated."""
    family = family_class(f"outcomegate_{name}", description, labels=labels.split())
    for key, value in samples.items():
        if value is not None:
            family.add_metric([str(label_value) for label_value in key] if isinstance(key, tuple) else [key], value)
    return family


_build_counter = partial(_build_family, CounterMetricFamily)
_build_gauge = partial(_build_family, GaugeMetricFamily)
