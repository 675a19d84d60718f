"""The two stages in which the models run, for the cache of one store or for one partition of many.

The first works within each trace. The second joins traces into trials and adds prices and evidence. It works on any
set of traces and evidence that no row of the model `dependency_edges` leads out of.
"""

from collections.abc import Iterable
from hashlib import sha256

import duckdb

from outcomegate.analyzer.models.catalog import MACROS, TRACE_MODELS, TRIAL_MODELS
from outcomegate.analyzer.models.executor import open_executor
from outcomegate.analyzer.models.generated import generate_trace_models, generate_trial_models
from outcomegate.analyzer.models.graph import ModelGraph
from outcomegate.analyzer.models.model import Model, build_table_scan
from outcomegate.analyzer.pricing.rates import build_rates_table, compute_pricing_fingerprint
from outcomegate.core.config.analysis import AnalysisPolicy

TRACE_TABLES = (
    "segments",
    "trace_model_calls",
    "trace_tool_calls",
    "trace_tool_results",
    "trace_scores",
    "trace_agents",
    "trace_gaps",
)
"""The first stage's results. Each has the column `trace_hash`."""
TRIAL_TABLES = {
    "cross_trace_duplicates": "trace_hash",
    "duplicate_only_segments": "trace_hash",
    "continuations": "trace_hash",
    "evidence_links": "vertex",
    "effect_statuses": "trial_hash",
    "trial_gaps": "trial_hash",
    "trial_models": "trial_hash",
    "trial_totals": "trial_hash",
}
"""The second stage's results, each with the column that is its rows' vertex in `dependency_edges`."""
SUMMARY_TABLES = ("sampled_periods",)
"""Small results that depend on all trials. Each refresh computes them again."""


def compute_trace_fingerprint(policy: AnalysisPolicy) -> str:
    """Return a hash of all that the first stage's results depend on, other than the stored rows."""
    return _hash_models((TRACE_MODELS | generate_trace_models(policy, None)).values(), duckdb.__version__, MACROS)


def compute_pipeline_fingerprint(policy: AnalysisPolicy) -> str:
    """Return a hash of all that both stages' results depend on: the policy, the models, DuckDB and the prices."""
    models = (TRIAL_MODELS | generate_trial_models(policy)).values()
    return _hash_models(models, compute_trace_fingerprint(policy), compute_pricing_fingerprint(policy))


def run_trace_stage(
    connection: duckdb.DuckDBPyConnection, graph: ModelGraph, policy: AnalysisPolicy, schema: str
) -> None:
    """From `span_rows` and `log_rows`, append to the TRACE_TABLES in `schema`, which is named `database.schema`."""
    with open_executor(connection, graph.prune_unused_rules(connection, policy)) as executor:
        executor.insert_models(TRACE_TABLES, schema)


def run_trial_stage(
    connection: duckdb.DuckDBPyConnection, graph: ModelGraph, policy: AnalysisPolicy, schema: str
) -> None:
    """From `evidence_rows` and the TRACE_TABLES, append to the TRIAL_TABLES and to `model_rates` in `schema`."""
    rates = f"{schema}.model_rates"
    with open_executor(connection, graph.with_overrides({"rates": build_table_scan(rates)})) as executor:
        connection.register("new_rates", build_rates_table([], policy))
        connection.execute(f"create table if not exists {rates} as from new_rates")
        missing_keys = f"from ({executor.build_query('price_keys')}) anti join {rates} using (price_key)"
        if keys := {key for (key,) in connection.execute(missing_keys).fetchall()}:
            connection.register("new_rates", build_rates_table(keys, policy))
            connection.execute(f"insert into {rates} from new_rates")
        connection.unregister("new_rates")
        executor.insert_models(TRIAL_TABLES, schema)


def _hash_models(models: Iterable[Model], *other_inputs: str) -> str:
    return sha256("\0".join([*(model.sql for model in models), *other_inputs]).encode()).hexdigest()[:16]
