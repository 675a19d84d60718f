"""Paginated lists of trials, effects, evidence, reports and tasks, for the web pages."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.gate.report import VariantReport
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.gate.selection_queries import SelectedTrials
from outcomegate.analyzer.models.sql_files import read_sql
from outcomegate.analyzer.queries.explanation import Row
from outcomegate.core.errors import UserError

PAGE_SIZE = 50


class TrialSubset(NamedTuple):
    """A predefined filter of the trial list: its display `title`, and a SQL `condition` on `trial_counts`."""

    title: str
    condition: str


TRIAL_SUBSETS = {
    "false_success": TrialSubset("False success", "false_success"),
    "unverified": TrialSubset("Declared complete, not checked", "unverified = 1"),
    "checked": TrialSubset("Declared complete, checked", "checked = 1"),
    "waiting": TrialSubset("Waiting", "waiting = 1"),
    "abandoned": TrialSubset("Abandoned", "abandoned = 1"),
    "open": TrialSubset("Still open", "open = 1"),
    "incomplete": TrialSubset("With telemetry gaps", "incomplete"),
    "uncovered": TrialSubset("Cost not fully known", "not cost_covered"),
    "covered": TrialSubset("Cost known", "cost_covered"),
    "effects": TrialSubset("With effects", "effects_attempted > 0"),
    **{
        f"{name}_effects": TrialSubset(f"With {name} effects", f"effects_{name} > 0")
        for name in ("unknown", "failed", "duplicate", "denied")
    },
    "graded": TrialSubset("Graded", "graded = 1"),
    "ungraded": TrialSubset("Not graded", "graded = 0 and finished = 1"),
    "progress": TrialSubset("With progress windows", "windows_active > 0"),
    "stalled": TrialSubset("Stalled", "windows_stalled > 0"),
    **{f"{name}_windows": TrialSubset(f"With {name} windows", f"windows_{name} > 0") for name in ("waiting", "stale")},
}
_SORT_EXPRESSIONS = {
    "trial": "trial_id",
    "variant": "variant",
    "task": "task_id",
    "outcome": "outcome",
    "effects": "effects_failed + effects_unknown + effects_duplicate",
    "quality": "quality",
    "cost": "cost_usd",
    "duration": "duration_ms",
    "started": "start_time",
}
# SQL conditions by query parameter. Each binds the parameter's value under the same name.
TRIAL_FILTERS = {
    "task": "task_id = $task",
    "outcome": "outcome = $outcome",
    "model": "trial_id in (select trial_id from trial_models where model = $model)",
    "q": "contains(lower(concat_ws(' ', trial_id, task_id, conversation_id, variant)), lower(trim($q)))"
    " or trial_id in (select trial_id from trial_traces where trace_id = lower(trim($q)))",
    "without": "list_has_all([if(service is null, 'service', ''), if(environment is null, 'environment', '')],"
    " string_split($without, ','))",
}
CHANGE_KINDS = ("worse", "skipped", "unchecked", "better", "new", "same")
"""How a task's result can differ from the baseline's, in display order."""


@dataclass(frozen=True)
class Page:
    """The `rows` of page `number`, counted from 1, of a list that has `total_count` rows."""

    rows: list[Row]
    total_count: int
    number: int

    @property
    def first_row_number(self) -> int:
        """The position of the page's first row in the whole list, counted from 1."""
        return (self.number - 1) * PAGE_SIZE + 1

    @property
    def last_row_number(self) -> int:
        """The position of the page's last row in the whole list, counted from 1."""
        return self.first_row_number + len(self.rows) - 1


def list_trials(
    session: Session,
    selection: Selection,
    filters: Mapping[str, str],
    conditions: list[str],
    sort: str,
    page_number: int,
) -> Page:
    """Return a page of the trials in `selection` that match `filters` and the SQL `conditions`.

    `filters` has keys of `TRIAL_FILTERS`. `sort` is a key of `_SORT_EXPRESSIONS`, prefixed with `-` for descending.
    """
    sort_key, direction = sort.removeprefix("-"), "desc" if sort.startswith("-") else "asc"
    if sort_key not in _SORT_EXPRESSIONS:
        raise UserError(f"trials cannot be sorted by {sort!r}; sort must be one of {', '.join(_SORT_EXPRESSIONS)}")
    all_conditions = ["true", *conditions, *(TRIAL_FILTERS[name] for name in filters)]
    query = "from trial_counts where " + " and ".join(f"({condition})" for condition in all_conditions)
    order_by = f"{_SORT_EXPRESSIONS[sort_key]} {direction} nulls last, trial_id, variant"
    return _fetch_page(SelectedTrials(session, selection), query, order_by, page_number, filters)


def list_unknown_effects(session: Session, selection: Selection, page_number: int) -> Page:
    """Return a page of the unknown effects in `selection`, oldest first, each with its effective `evidence`."""
    effects_query = """
        select effects.* replace (arguments::varchar as arguments), variant
        from effects
        join (select trial_id, string_agg(variant, ', ' order by variant) as variant from selected group by all)
            using (trial_id)
        where status = 'unknown'"""
    page = _fetch_page(SelectedTrials(session, selection), effects_query, "start_time, effect_id", page_number, {})
    evidence_query = """
        select effect_id, verifier, status, detail, stale, least(observed_at, received_at) as observed_at
        from effect_evidence_links join evidence_rows using (seq)
        where stands and list_contains($effect_ids, effect_id) order by observed_at"""
    effect_ids = [row["effect_id"] for row in page.rows]
    records = session.fetch_rows(evidence_query, {"effect_ids": effect_ids}) if effect_ids else []
    for row in page.rows:
        row["evidence"] = [record for record in records if record["effect_id"] == row["effect_id"]]
    return page


def list_unmatched_evidence(session: Session, selection: Selection, page_number: int) -> Page:
    """Return a page of the unmatched evidence observed in the time window of `selection`, in order of `seq`."""
    query = f"""
        select evidence_rows.* replace (observed_time as observed_at), is_ambiguous as ambiguous
        from evidence_rows join evidence_links using (seq)
        where unmatched and {selection.build_window_condition("observed_time")}"""
    return _fetch_page(SelectedTrials(session, Selection()), query, "seq", page_number, {})


def list_issued_reports(session: Session, page_number: int) -> Page:
    """Return a page of the issued reports, newest first, each with the latest attempt per target as `deliveries`."""
    query = """
        select * exclude report from gate_reports
        left join (
            select report_id, list(struct_pack(target, status, attempt) order by target) as deliveries
            from (from report_deliveries qualify attempt = max(attempt) over (partition by report_id, target))
            group by all
        ) using (report_id)"""
    return _fetch_page(SelectedTrials(session, Selection()), query, "issued_at desc, report_id", page_number, {})


def list_task_changes(
    session: Session, selection: Selection, candidate: VariantReport, page_number: int
) -> tuple[Page, dict[str, int]]:
    """Compare `candidate` with the baseline of `selection`, task by task.

    Return a page of tasks with regressions first, and the task count for each of `CHANGE_KINDS` that occurs.
    """
    trials, query = SelectedTrials(session, selection), read_sql(__package__, "task_comparison")
    parameters = {
        "baseline": selection.baseline,
        "candidate_service": candidate.service,
        "candidate_environment": candidate.environment,
    }
    counts = trials.fetch_table(f"select change, count(*) as task_count from ({query}) group by all", **parameters)
    order_by = f"list_position({list(CHANGE_KINDS)}, change), difference, task_id"
    page = _fetch_page(trials, query, order_by, page_number, parameters)
    return page, {row["change"]: row["task_count"] for row in counts.to_pylist()}


def list_variants(session: Session, selection: Selection) -> list[Row]:
    """Return each (service, environment, variant) that has trials in `selection`, in order of its first trial."""
    query = "select service, environment, variant from selected group by all order by min(start_time), variant"
    rows: list[Row] = SelectedTrials(session, selection).fetch_table(query).to_pylist()
    return rows


def _fetch_page(
    trials: SelectedTrials, query: str, order_by: str, page_number: int, parameters: Mapping[str, Any]
) -> Page:
    """Return one page of `query`. `page_number` is clamped to the pages that exist."""
    total_count = trials.fetch_table(f"select count(*) from ({query})", **parameters)[0][0].as_py()
    page_number = max(1, min(page_number, math.ceil(total_count / PAGE_SIZE)))
    page_query = f"from ({query}) order by {order_by} limit {PAGE_SIZE} offset {(page_number - 1) * PAGE_SIZE}"
    rows = trials.fetch_table(page_query, **parameters).to_pylist() if total_count else []
    return Page(rows, total_count, page_number)
