"""The page that lists trials."""

from starlette.responses import Response

from outcomegate.analyzer.cache.session import Session
from outcomegate.analyzer.gate.build import build_report
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.queries.listings import TRIAL_FILTERS, TRIAL_SUBSETS, list_trials, list_variants
from outcomegate.app.web.request_context import RequestContext
from outcomegate.core.errors import UserError


def render_trials(context: RequestContext) -> Response:
    """Return one page of the trials that match the query parameters."""
    query_params = context.query_params
    if "only" in query_params and query_params["only"] not in TRIAL_SUBSETS:
        raise UserError(f"only must be one of {', '.join(TRIAL_SUBSETS)}, not {query_params['only']!r}")
    conditions = [TRIAL_SUBSETS[query_params["only"]].condition] if "only" in query_params else []
    filters = {name: query_params[name] for name in TRIAL_FILTERS if name in query_params}
    sort = query_params.get("sort", "-started")
    with context.open_session() as session:
        if "check" in query_params:
            conditions.append(_build_violation_condition(session, context.selection, query_params["check"]))
        selection = context.selection.model_copy(update={"baseline": None})
        page = list_trials(session, selection, filters, conditions, sort, context.get_integer("page"))
        variant_rows = list_variants(session, Selection())
    subsets = [(name, subset.title) for name, subset in TRIAL_SUBSETS.items()]
    return context.render_template("trials.html", page=page, variant_rows=variant_rows, sort=sort, subsets=subsets)


def _build_violation_condition(session: Session, selection: Selection, check_name: str) -> str:
    """Return the gate's SQL condition for the trials that violate `check_name`. No SQL is taken from the URL."""
    rows = build_report(session, selection).variants
    conditions = {
        check.condition for row in rows for check in row.checks if check.name == check_name and check.condition
    }
    return " or ".join(f"({condition})" for condition in conditions) or "false"
