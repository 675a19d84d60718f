"""Selects the stored rows to delete: those of expired trials, or of one trial or conversation."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import pyarrow as pa

from outcomegate.analyzer.cache.session import Parameters, Session
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.core.sql_expressions import quote_json_pointer
from outcomegate.core.time import to_naive_utc
from outcomegate.semconv.dialects import DIALECTS

DeletionScope = Literal["trial", "conversation"]

_ID_FIELDS = {"trial": ["trial_id"], "conversation": ["conversation_id", "session_id"]}
_TRIAL_QUERY_NAMES = {"trial": "trials_by_id", "conversation": "trials_by_conversation"}


@dataclass(frozen=True)
class DeletionPlan:
    """The `seq` of each row to delete, and the ids of the trials that those rows make up."""

    seqs: pa.Table
    trial_ids: pa.ChunkedArray
    blocked_trial_count: int = 0
    """Expired trials that are retained because of a row above `max_deletable_seq`."""


def select_expired_rows(session: Session, cutoff: datetime, max_deletable_seq: int) -> DeletionPlan:
    """Return the plan for everything that ended before `cutoff`.

    A row whose `seq` exceeds `max_deletable_seq` is retained, together with its whole trial.
    """
    _add_retention_models(session)
    parameters = {"cutoff": to_naive_utc(cutoff), "max_deletable_seq": max_deletable_seq}
    _create_temp_table(session, "expired_rows", read_sql(__package__, "expired_rows"), parameters)
    seqs = session.execute_query("select seq from expired_rows where seq is not null and not is_blocked")
    trials = session.execute_query("select trial_id from expired_rows where trial_id is not null and not is_blocked")
    blocked = session.execute_query("select count(trial_id) as trial_count from expired_rows where is_blocked")
    return DeletionPlan(seqs, trials["trial_id"], blocked["trial_count"][0].as_py())


def select_rows_by_id(session: Session, scope: DeletionScope, identifier: str) -> DeletionPlan:
    """Return the plan for the trials of `identifier`, their evidence, and any other telemetry that has that id."""
    _add_retention_models(session)
    parameters = {"identifier": identifier}
    records_query = read_sql(__package__, "records_with_id").replace("$keys", _build_id_key_list(scope))
    _create_temp_table(session, "records_with_id", records_query, parameters)
    _create_temp_table(session, "selected_trials", read_sql(__package__, _TRIAL_QUERY_NAMES[scope]), parameters)
    _create_temp_table(session, "selected_traces", read_sql(__package__, "selected_traces"))
    trial_ids = session.execute_query("from selected_trials")["trial_id"]
    trial_id = identifier if scope == "trial" else None
    seq_tables = [session.fetch_table(read_sql(__package__, "selected_rows"), {"trial_id": trial_id})]
    if len(session.execute_query("from selected_traces where is_shared limit 1")):
        seq_tables.append(_select_rows_in_shared_traces(session))
    return DeletionPlan(pa.concat_tables(seq_tables), trial_ids)


def _build_id_key_list(scope: DeletionScope) -> str:
    """Return a SQL list of the attribute keys under which any dialect records an id of `scope`."""
    rules = {rule for dialect in DIALECTS for field in _ID_FIELDS[scope] for rule in dialect.fields.get(field, ())}
    return f"[{', '.join(quote_json_pointer(rule) for rule in rules if isinstance(rule, str))}]"


def _select_rows_in_shared_traces(session: Session) -> pa.Table:
    """Return the `seq` of the selected trials' records in traces that also contain other trials."""
    links_query = "select segment_key from trial_links semi join selected_trials using (trial_id)"
    session.connection.register("selected_links", session.fetch_table(links_query))
    is_shared = "trace_id in (select trace_id from selected_traces where is_shared)"
    session.override_models(
        {"span_rows": f"from raw_spans where {is_shared}", "scoped_logs": f"from logs_with_trace where {is_shared}"}
    )
    records_query = """
        select record_seq as seq
        from records_with_ancestry semi join selected_links using (segment_key)"""
    return session.fetch_table(records_query)


def _add_retention_models(session: Session) -> None:
    session.models = session.models.with_overrides(
        {name: read_sql(__package__, name) for name in ("rows_with_trace", "trial_trace_links")}
    )


def _create_temp_table(session: Session, name: str, query: str, parameters: Parameters = None) -> None:
    session.create_views(session.models.find_references(query))
    session.connection.execute(f"create temp table {name} as {query}", parameters)
