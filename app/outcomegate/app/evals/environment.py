"""Builds the environment variables of a trial's processes, without Outcomegate's secrets."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from outcomegate.app.backends.connect import Target
from outcomegate.app.evals.cases import Task
from outcomegate.app.evals.journal import Trial
from outcomegate.app.evals.plan import Plan
from outcomegate.app.evals.processes import to_os_string
from outcomegate.app.evals.receiver import Receiver
from outcomegate.app.evals.scoring.trial_ids import build_environment_name
from outcomegate.core.config.loading import Policy
from outcomegate.core.config.secrets import expand_variables
from outcomegate.core.errors import UserError
from outcomegate.semconv.attributes import TASK_ID, TRIAL_ID, VARIANT

ENVIRONMENT_ATTRIBUTE = "deployment.environment.name"

_DEFAULT_SERVICE = "agent"
_EXCLUDED_PREFIXES = (
    *(f"OUTCOMEGATE_{name}" for name in ("TOKEN", "INGEST_TOKEN", "DB", "URL", "CONFIG", "JUDGE_")),
    # These would redirect, drop or reparent the agent's telemetry.
    "OTEL_EXPORTER_OTLP_",
    "OTEL_SDK_DISABLED",
    "OTEL_TRACES_SAMPLER",
    "TRACEPARENT",
    "TRACESTATE",
    "OLDPWD",
)
_MIN_SUBSTRING_SECRET_LENGTH = 8
_EXPORT_INTERVAL_MILLISECONDS = "500"


class EnvironmentBuilder:
    """Builds process environments. Setup and grader commands may run the agent's code, so they get no secret either."""

    def __init__(self, plan: Plan, receiver: Receiver, target: Target) -> None:
        self._plan = plan
        self._receiver = receiver
        secrets = _collect_secrets(plan, receiver, target)
        candidates = {name: value for name, value in os.environ.items() if not name.startswith(_EXCLUDED_PREFIXES)}
        # PATH and HOME are exempt: a local model's placeholder key may equal the name of a directory in them.
        self.withheld_variables = sorted(
            name
            for name, value in candidates.items()
            if name not in ("PATH", "HOME") and any(_contains_secret(value, secret) for secret in secrets)
        )
        self._inherited = {name: value for name, value in candidates.items() if name not in self.withheld_variables}
        self.default_service = (
            plan.service
            or self._inherited.get("OTEL_SERVICE_NAME")
            or self._parse_inherited_resource().get("service.name")
            or _DEFAULT_SERVICE
        )

    def build_command_environment(self, task: Task, trial: Trial, directory: Path) -> dict[str, str]:
        """Return the variables of a setup or grader command. Telemetry is off, so that it adds no span to `trial`."""
        return self._build_common_environment(task, trial, directory) | {
            "OUTCOMEGATE_CASE_DIR": str(task.file.parent),
            "OTEL_SDK_DISABLED": "true",
        }

    def build_agent_environment(self, task: Task, trial: Trial, directory: Path) -> dict[str, str]:
        """Return the variables of the agent, which direct its telemetry to the receiver and attribute it to `trial`."""
        resource = self._parse_inherited_resource() | build_trial_attributes(self._plan, task, trial)
        trace_id, span_id = compute_root_span_ids(trial)
        variables = self._build_common_environment(task, trial, directory) | {
            "OTEL_EXPORTER_OTLP_ENDPOINT": self._receiver.url,
            "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf",
            "OTEL_RESOURCE_ATTRIBUTES": ",".join(f"{key}={quote(value, safe='')}" for key, value in resource.items()),
            "OTEL_SERVICE_NAME": self.default_service,
            "OTEL_TRACES_SAMPLER": "always_on",
            "TRACEPARENT": f"00-{trace_id.hex()}-{span_id.hex()}-01",
        }
        variables |= {f"OTEL_{signal}_EXPORTER": "otlp" for signal in ("TRACES", "LOGS", "METRICS")}
        # The interval is short because usage limits apply only to exported telemetry.
        variables |= dict.fromkeys(
            ("OTEL_BSP_SCHEDULE_DELAY", "OTEL_BLRP_SCHEDULE_DELAY", "OTEL_LOGS_EXPORT_INTERVAL"),
            _EXPORT_INTERVAL_MILLISECONDS,
        )
        if self._receiver.ingest_token:
            variables["OTEL_EXPORTER_OTLP_HEADERS"] = f"authorization={quote(f'Bearer {self._receiver.ingest_token}')}"
        if self._receiver.is_local and any(name.lower() in ("http_proxy", "all_proxy") for name in variables):
            hosts = [variables.get("no_proxy") or variables.get("NO_PROXY"), urlsplit(self._receiver.url).hostname]
            variables |= dict.fromkeys(("no_proxy", "NO_PROXY"), ",".join(filter(None, hosts)))
        return variables

    def _build_common_environment(self, task: Task, trial: Trial, directory: Path) -> dict[str, str]:
        return self._inherited | {
            "PWD": str(directory),
            "OUTCOMEGATE_PROMPT": to_os_string(task.prompt),
            "OUTCOMEGATE_TRIAL_ID": trial.id,
            "OUTCOMEGATE_TASK_ID": to_os_string(task.id),
            "OUTCOMEGATE_VARIANT": self._plan.variant,
            "OUTCOMEGATE_REPEAT": str(trial.repeat),
        }

    def _parse_inherited_resource(self) -> dict[str, str]:
        pairs = (pair.partition("=") for pair in self._inherited.get("OTEL_RESOURCE_ATTRIBUTES", "").split(","))
        return {key.strip(): unquote(value.strip()) for key, _, value in pairs if value}


def build_trial_attributes(plan: Plan, task: Task, trial: Trial) -> dict[str, str]:
    """Return the resource attributes that identify `trial`, its task, its variant and its environment."""
    return {
        TRIAL_ID: trial.id,
        TASK_ID: task.id,
        VARIANT: plan.variant,
        ENVIRONMENT_ATTRIBUTE: build_environment_name(plan.environment, task.kind),
    }


def compute_root_span_ids(trial: Trial) -> tuple[bytes, bytes]:
    """Return the trace id and span id of the root span that the runner writes for `trial`."""
    digest = hashlib.sha256(trial.id.encode()).digest()
    return digest[:16], digest[16:24]


def _collect_secrets(plan: Plan, receiver: Receiver, target: Target) -> set[str]:
    secrets = [os.environ.get("OUTCOMEGATE_TOKEN"), plan.judge.key, *_expand_policy_secrets(target.policy)]
    with suppress(OSError):
        secrets.append(Path(f"{target.store_path}.token").read_text())
    return {secret.strip() for secret in secrets if secret} - {"", receiver.ingest_token}


def _expand_policy_secrets(policy: Policy) -> list[str]:
    secrets = []
    for setting in filter(None, [policy.privacy.key, *(token.secret for token in policy.tokens)]):
        with suppress(UserError):
            secrets.append(expand_variables(setting, "a secret"))
    return secrets


def _contains_secret(value: str, secret: str) -> bool:
    if len(secret) < _MIN_SUBSTRING_SECRET_LENGTH:
        return value.strip() == secret
    return secret in value or secret in unquote(value)
