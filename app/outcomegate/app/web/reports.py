"""The pages of the reports that schedules have issued, with their delivery attempts."""

from starlette.responses import Response

from outcomegate.analyzer.gate.report import Report
from outcomegate.analyzer.queries.listings import list_issued_reports
from outcomegate.app.web.request_context import RequestContext
from outcomegate.core.errors import NotFoundError


def render_reports(context: RequestContext) -> Response:
    """Return one page of the issued reports."""
    with context.open_session() as session:
        return context.render_template("reports.html", page=list_issued_reports(session, context.get_integer("page")))


def render_issued_report(context: RequestContext) -> Response:
    """Return the report with the query parameter `id`: as a page, or as stored if `format` is `json`."""
    parameters = {"id": context.query_params.get("id", "")}
    with context.open_session() as session:
        rows = session.fetch_rows("from gate_reports where report_id = $id", parameters)
        deliveries = session.fetch_rows(
            "from report_deliveries where report_id = $id order by target, attempt", parameters
        )
    if not rows:
        raise NotFoundError(f"there is no report with the id {parameters['id']!r}")
    issued = rows[0]
    if context.query_params.get("format") == "json":
        return Response(issued["report"], media_type="application/json")
    return context.render_template(
        "report.html", issued=issued, report=Report.model_validate_json(issued["report"]), deliveries=deliveries
    )
