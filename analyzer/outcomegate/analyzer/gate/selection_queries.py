"""Runs queries over the trials of a selection."""

from collections import defaultdict
from typing import Any

import pyarrow as pa

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.models.sql_files import read_sql


class SelectedTrials:
    """Runs queries that read `selected`, `selected_models` or `trial_counts`.

    A `row_key` identifies a report row: it is the hash of a service, environment and variant.
    """

    def __init__(self, session: Session, selection: Selection) -> None:
        self._session = session
        trials_sql, self._parameters = selection.build_trials_query("attributed_trials")
        models_sql, _ = selection.build_trials_query("trial_models")
        counts_sql = read_sql(__package__, "trial_counts")
        self._with_clause = (
            f"with selected as ({trials_sql}), selected_models as ({models_sql}), trial_counts as ({counts_sql})"
        )

    def fetch_table(self, sql: str, **parameters: Any) -> pa.Table:
        """Return the result of `sql` with the named `parameters`."""
        return self._session.fetch_table(f"{self._with_clause} from ({sql})", self._parameters | parameters)

    def fetch_by_row_key(self, sql: str, **parameters: Any) -> defaultdict[int, list[dict[str, Any]]]:
        """Return the rows of `sql`, grouped by their `row_key` column."""
        groups = defaultdict(list)
        for row in self.fetch_table(sql, **parameters).to_pylist():
            groups[row.pop("row_key")].append(row)
        return groups
