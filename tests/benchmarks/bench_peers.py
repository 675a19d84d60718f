"""Compares the ingest rates of Outcomegate, the baseline and MLflow, in a network namespace with only loopback.

`make .venv-mlflow` installs MLflow in a separate virtual environment.
"""

import json
import os
import signal
import subprocess
import sys

from tests.benchmarks import receivers
from tests.benchmarks.bench_ingest import SPANS_PER_REQUEST, measure_baseline_rate, measure_outcomegate_rate
from tests.benchmarks.load import generate_requests
from tests.benchmarks.senders import PROTOBUF, send_payloads
from tests.benchmarks.stores import create_directory, scale_count
from tests.support.cluster import LOOPBACK_ONLY_PREFIX
from tests.support.harness import REPOSITORY

_MLFLOW = REPOSITORY / ".venv-mlflow" / "bin" / "mlflow"
_MLFLOW_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "true",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
}


def run_benchmark():
    """Yield rows of (description, target, measurement)."""
    description = "Compared with MLflow (SQLite, one worker, the better of one and two senders)"
    if not _MLFLOW.exists():
        yield description, "about 100x", "not run: `make .venv-mlflow` installs it"
        return
    result = subprocess.run([*LOOPBACK_ONLY_PREFIX, sys.executable, "-m", __name__], stdout=subprocess.PIPE, check=True)
    outcomegate, baseline, mlflow = json.loads(result.stdout)
    rates = f"{outcomegate:,.0f} vs {mlflow:,.0f} spans/s; the baseline {baseline:,.0f}"
    yield description, "about 100x", f"{outcomegate / mlflow:.0f}x ({rates})"


def _measure_mlflow_rate(payloads, sender_count):
    def build_command(port, _):
        return [_MLFLOW, "server", "--backend-store-uri", "sqlite:///mlflow.db", "--workers", 1, "--port", port]

    options = {"env": os.environ | _MLFLOW_ENVIRONMENT, "stdout": subprocess.DEVNULL, "start_new_session": True}
    with receivers.run_receiver(build_command, create_directory(), "/health", **options) as receiver:
        try:
            headers = PROTOBUF | {"x-mlflow-experiment-id": "0"}
            send_payloads(receiver, payloads[:1], 1, headers=headers)
            return (
                (len(payloads) - 1)
                * SPANS_PER_REQUEST
                / send_payloads(receiver, payloads[1:], sender_count, headers=headers).seconds
            )
        finally:
            os.killpg(receiver.pid, signal.SIGTERM)


if __name__ == "__main__":
    lean = list(generate_requests(scale_count(2000), SPANS_PER_REQUEST, seed=4))
    half = lean[: len(lean) // 2]
    measured_rates = [
        measure_outcomegate_rate(create_directory(), lean, len(lean) * SPANS_PER_REQUEST, 32)[0],
        measure_baseline_rate(half, len(half) * SPANS_PER_REQUEST, 32),
        max(_measure_mlflow_rate(lean[: scale_count(30) + 1], sender_count) for sender_count in (1, 2)),
    ]
    print(json.dumps(measured_rates))
