"""The operations that a server runs for remote commands."""

from typing import Any

from outcomegate.app.backends.operations import Operation
from outcomegate.app.backends.operations.diagnostics import DIAGNOSE, SUMMARIZE_TELEMETRY
from outcomegate.app.backends.operations.explain import EXPLAIN
from outcomegate.app.backends.operations.gate import GATE
from outcomegate.app.backends.operations.server_policy import GET_POLICY
from outcomegate.app.evals.operations import CALIBRATE, OBSERVE, RUN_REPORT
from outcomegate.app.exports.operations import CREATE_BATCHES, GET_BATCH_FILES, LOAD_ROWS, SET_EXPORT_WATERMARK
from outcomegate.app.retention.operations import DELETE, PRUNE
from outcomegate.app.verification.operations import VERIFY

_ALL_OPERATIONS: tuple[Operation[Any, Any], ...] = (
    GATE,
    EXPLAIN,
    DIAGNOSE,
    SUMMARIZE_TELEMETRY,
    GET_POLICY,
    VERIFY,
    OBSERVE,
    RUN_REPORT,
    CALIBRATE,
    CREATE_BATCHES,
    GET_BATCH_FILES,
    SET_EXPORT_WATERMARK,
    LOAD_ROWS,
    PRUNE,
    DELETE,
)
OPERATIONS = {operation.name: operation for operation in _ALL_OPERATIONS}
