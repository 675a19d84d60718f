"""The page that compares two variants task by task."""

from starlette.responses import Response

from outcomegate.analyzer.gate.selection import Selection
from outcomegate.analyzer.queries.listings import CHANGE_KINDS, list_task_changes, list_variants
from outcomegate.app.web.request_context import RequestContext


def render_comparison(context: RequestContext) -> Response:
    """Return the comparison page. `variant` and `baseline` default to the last two variants of one deployment."""
    variant, baseline = context.query_params.get("variant"), context.query_params.get("baseline")
    with context.open_session() as session:
        variant_rows = list_variants(session, Selection())
        deployments: dict[tuple[str | None, str | None], list[str]] = {}
        for row in list_variants(session, context.selection.model_copy(update={"variants": [], "baseline": None})):
            deployments.setdefault((row["service"], row["environment"]), []).append(row["variant"])
        requested = set(filter(None, (variant, baseline)))
        matching_keys = [key for key, names in deployments.items() if len(names) > 1 and requested <= set(names)]
        if not matching_keys or (variant and variant == baseline):
            return context.render_template(
                "compare.html", variant_rows=variant_rows, row=None, variant=variant, baseline=baseline
            )
        service, environment = deployment_key = matching_keys[-1]
        other_variants = [name for name in deployments[deployment_key] if name not in requested]
        variant = variant or other_variants.pop()
        baseline = baseline or other_variants.pop()
        filters = {
            "variants": [baseline, variant],
            "baseline": baseline,
            "service": service,
            "environment": environment,
        }
        selection = context.selection.model_copy(update=filters)
        report = context.build_report(session, selection)
        rows = {row.variant: row for row in report.variants if row.deployment_key == deployment_key}
        page, change_counts = list_task_changes(session, selection, rows[variant], context.get_integer("page"))
    return context.render_template(
        "compare.html",
        variant_rows=variant_rows,
        variant=variant,
        baseline=baseline,
        row=rows[variant],
        baseline_row=rows[baseline],
        page=page,
        change_counts={change: change_counts[change] for change in CHANGE_KINDS if change in change_counts},
    )
