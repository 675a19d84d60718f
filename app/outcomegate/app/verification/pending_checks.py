"""Finds the checks that a verifier has yet to run, and the targets of each check."""

import random
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from itertools import groupby
from typing import Any

import pyarrow as pa

from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.app.verification.clients.binding import NAME_SEPARATOR
from outcomegate.app.verification.targets import (
    CALL_IDENTIFIERS,
    TRIAL_IDENTIFIERS,
    RunSql,
    VerificationTarget,
    add_unique_id_columns,
    build_trial_scope_query,
    iterate_targets,
)
from outcomegate.core.config.verifiers import MANUAL_VERIFIER_NAME, CommandVerifier, Verifier
from outcomegate.core.errors import ResultTooLargeError
from outcomegate.core.sql_expressions import build_coalesce, build_glob_match, quote_json_pointer, quote_literal
from outcomegate.core.time import get_utc_now

RECHECK_PERIOD = timedelta(hours=1)
"""How long after its target ended a `failed` is checked again, since a write can be applied late."""

_MAX_PARTITION_COUNT = 1024
_SORT_COLUMNS = ("retry_order", "end_time", "trial_id", "check_key", "row_index")
_RECORD_COLUMNS = "seq, status, count, observed_at, span_id, detail, verifier_version"
_EFFECT_RECORDS_QUERY = f"""
    select effect_id as target_id, link.stale, {_RECORD_COLUMNS}
    from evidence join effect_evidence_links as link using (seq) where verifier = $verifier"""
_OUTCOME_RECORDS_QUERY = f"""
    select matched_trial_id as target_id, stale, {_RECORD_COLUMNS}
    from evidence where kind = 'outcome' and verifier = $verifier"""


@dataclass(frozen=True)
class Check(VerificationTarget):
    """One execution of a verifier, with the values of its first target."""

    targets: list[VerificationTarget]
    """The targets of one trial that bind the same values, in the order in which matching rows are allocated."""


def find_pending_targets(
    run_sql: RunSql,
    verifier: Verifier,
    *,
    recheck: bool = False,
    trial_prefix: str | None = None,
    effect_id: str | None = None,
) -> pa.Table:
    """Return the rows of `sql/pending_checks.sql` for `verifier`. Checks that never ran come first, oldest first.

    `recheck` includes the targets that have a verdict. `trial_prefix` and `effect_id` restrict the targets. With
    `trial_prefix`, which an evaluation run passes, a `failed` is final: the next trial reuses the target system.
    """
    selection = f"starts_with(trial_id, {quote_literal(trial_prefix)})" if trial_prefix else "true"
    selection += f" and target_id = {quote_literal(effect_id)}" if effect_id else ""
    recheck_cutoff = "infinity" if trial_prefix else (get_utc_now() - max(RECHECK_PERIOD, verifier.due)).isoformat()
    parameters = {
        "verifier": verifier.name,
        "version": verifier.evidence_version,
        "recheck": recheck,
        "recheck_cutoff": recheck_cutoff,
        "seed": random.getrandbits(31),
    }
    trials = build_trial_scope_query(verifier)
    if verifier.tool:
        effects = f"from effects where {build_glob_match('tool', verifier.tool)}"
        targets = read_sql(__package__, "effect_targets", selected_trials=trials, selected_effects=effects)
        records, arguments_key = _EFFECT_RECORDS_QUERY, "tool || arguments_hash"
        parameters["manual_verifier"] = MANUAL_VERIFIER_NAME
    else:
        targets = read_sql(__package__, "outcome_targets", selected_trials=trials)
        records, arguments_key = _OUTCOME_RECORDS_QUERY, "null::varchar"
    keyed_targets = f"""
        select *, {arguments_key} as arguments_key, {_build_check_key(verifier)} as check_key,
            {selection} as is_selected
        from ({targets})"""
    query = read_sql(__package__, "pending_checks", targets=keyed_targets, records=records)
    rows = _fetch_partition(run_sql, add_unique_id_columns(query) if verifier.tool else query, parameters)
    return rows.sort_by([(column, "ascending") for column in _SORT_COLUMNS])


def group_checks(rows: pa.Table) -> Iterator[Check]:
    """Yield the checks in `rows`, a result of `find_pending_targets`."""
    for _, group in groupby(iterate_targets(rows), lambda target: (target.row["trial_id"], target.row["check_key"])):
        targets = list(group)
        yield Check(targets[0].row, targets)


def _build_check_key(verifier: Verifier) -> str:
    """Return SQL for a hash that is equal for targets that bind the same values. A missing value makes it unique."""
    columns = (*TRIAL_IDENTIFIERS, *CALL_IDENTIFIERS) if verifier.tool else TRIAL_IDENTIFIERS
    values = [_build_bound_value(name, columns, has_arguments=bool(verifier.tool)) for name in verifier.bound_names]
    if isinstance(verifier, CommandVerifier):
        # A command that binds no value of its target reads the values from standard input or the environment.
        if verifier.tool and set(verifier.bound_names) <= {*TRIAL_IDENTIFIERS, "tool"}:
            values += ["tool", "arguments_key", "coalesce(idempotency_key, '')"]
        elif not values:
            values = ["task_id"]
    concatenation = " || ".join(["'values'", *(f"md5({value})" for value in values)])
    return f"md5_number_lower(coalesce({concatenation}, 'target' || target_id))"


def _build_bound_value(name: str, columns: tuple[str, ...], *, has_arguments: bool) -> str:
    """Return SQL for the text of `BoundValues.get_value(name)`."""
    expressions = [name] if name in columns else []
    if has_arguments:
        keys = re.split(NAME_SEPARATOR, name)
        for path in ([name], keys, *([keys[1:]] if keys[0] == "arguments" else [])):
            pointer = " || ".join(map(quote_json_pointer, path))
            expressions.append(f"json_extract_string(arguments, {pointer})" if path else "arguments")
    return f"{build_coalesce(dict.fromkeys(expressions))}::varchar"


def _fetch_partition(
    run_sql: RunSql, query: str, parameters: dict[str, Any], index: int = 0, partition_count: int = 1
) -> pa.Table:
    """Return hash partition `index` of the rows of `query`. A partition over the result size limits is halved."""
    try:
        return run_sql(f"from ({query}) where hash(target_id) % {partition_count} = {index}", parameters)
    except ResultTooLargeError:
        if partition_count >= _MAX_PARTITION_COUNT:
            raise
    return pa.concat_tables(
        _fetch_partition(run_sql, query, parameters, child_index, 2 * partition_count)
        for child_index in (index, index + partition_count)
    )
