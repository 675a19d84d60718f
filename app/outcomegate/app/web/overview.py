"""The overview page: the gate report, with each number linked to its trials."""

from functools import partial

from starlette.responses import Response

from outcomegate.analyzer.gate.report import Check, VariantReport
from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.queries.listings import list_variants
from outcomegate.app.web.request_context import RequestContext
from outcomegate.core.config.gate import CHECK_DEFINITIONS

MAX_CARDS = 20
_WORST_FIRST = ("fail", "inconclusive", "pass", None)


def render_overview(context: RequestContext) -> Response:
    """Return the overview page, or the exporter settings if the store has no trials."""
    with context.open_session() as session:
        if variant_rows := list_variants(session, Selection()):
            report = context.build_report(session, context.selection)
            return context.render_template(
                "overview.html",
                report=report,
                sorted_rows=sorted(report.variants, key=lambda row: _WORST_FIRST.index(row.verdict)),
                max_cards=MAX_CARDS,
                variant_rows=variant_rows,
                build_check_url=partial(_build_check_url, context),
            )
        [record_counts] = session.fetch_rows(
            "select (select count(*) from spans) as spans, (select count(*) from logs) as logs"
        )
    endpoint = str(context.request.base_url).rstrip("/")
    return context.render_template("welcome.html", record_counts=record_counts, endpoint=endpoint)


def _build_check_url(context: RequestContext, row: VariantReport, check: Check) -> str | None:
    """Return the URL that lists the violations of `check`. One with no condition on trials is not filtered by `row`."""
    if (definition := CHECK_DEFINITIONS.get(check.name)) and definition.page:
        row_filters = {"variant": row.variant, "service": row.service, "environment": row.environment}
        return context.build_url(definition.page, **(row_filters if check.condition else {}))
    if check.trials:
        return context.build_trials_url(row, check=check.name, baseline=context.selection.baseline)
    return None
