"""The SQL console page."""

import time

import orjson
from starlette.responses import Response

from outcomegate.analyzer.models.catalog import VIEWS, parse_view_comments
from outcomegate.analyzer.queries.result_formats import render_rows
from outcomegate.app.web.request_context import RequestContext
from outcomegate.collector.receivers.statuses import build_error_response
from outcomegate.core.errors import UserError

_MAX_DISPLAYED_ROWS = 200
_EXAMPLE_QUERIES = {
    "Cost per verified outcome": """select variant, count(*) as trials,
    sum(cost_usd) / nullif(count(*) filter (outcome = 'verified'), 0) as usd_per_verified_outcome
from trials
where cost_covered
group by variant
order by variant""",
    "False successes": """select trial_id, variant, task_id, start_time
from trials
where false_success
order by start_time desc
limit 100""",
    "Spend by model": """select model, count(*) as calls, sum(cost_usd) as known_usd,
    count(*) filter (cost_source = 'unpriced') as unpriced_calls
from llm_calls
group by model
order by known_usd desc""",
    "Effects by tool": """select tool, status, reason, count(*) as effects
from effects
group by all
order by effects desc""",
    "Slowest tools": """select tool, count(*) as calls, quantile_disc(duration_ms, 0.95) as p95_ms,
    count(*) filter (status = 'error') as errors
from tool_calls
group by tool
order by p95_ms desc""",
    "Flaky tasks": """select variant, task_id, count(*) filter (outcome = 'verified') as verified,
    count(*) filter (outcome = 'failed') as failed
from trials
where task_id is not null
group by variant, task_id
having verified > 0 and failed > 0
order by failed desc
limit 100""",
}
_MAIN_VIEWS = ("trials", "llm_calls", "tool_calls", "effects", "evidence", "spans")


def render_console(context: RequestContext) -> Response:
    """Return the console, with the first rows of the query `q` if there is one."""
    views = {view: parse_view_comments(view) for view in dict.fromkeys([*_MAIN_VIEWS, *VIEWS])}
    variables = {"views": views, "example_queries": _EXAMPLE_QUERIES, "rows": None, "error_message": None}
    if "q" not in context.query_params:
        return context.render_template("console.html", **variables)
    start_time = time.perf_counter()
    try:
        table = context.server.backend.run_sql(context.query_params["q"])
    except UserError as error:
        details = build_error_response(error)
        return context.render_template(
            "console.html", details.http_status, **variables | {"error_message": details.message}
        )
    rows = [list(row.values()) for row in orjson.loads(render_rows(table.slice(0, _MAX_DISPLAYED_ROWS), "json"))]
    result = {
        "rows": rows,
        "column_names": table.column_names,
        "row_count": len(table),
        "elapsed_seconds": time.perf_counter() - start_time,
    }
    is_number = [any(type(value) in (int, float) for value in column) for column in zip(*rows, strict=True)]
    return context.render_template("console.html", **variables | result, is_number=is_number)


def download_csv(context: RequestContext) -> Response:
    """Return the whole result of the query `q` as a CSV attachment."""
    content = render_rows(context.server.backend.run_sql(context.query_params.get("q", "")), "csv")
    return Response(content, media_type="text/csv", headers={"Content-Disposition": 'attachment; filename="query.csv"'})
